runtime: nodejs
description: Blocks webhooks that can lock a cluster, and installs or restarts that can take a fleet down.
