runtime: nodejs
description: Repairs webhooks that can lock a cluster, and blocks what it cannot repair.
