runtime: nodejs
description: Warns of webhooks that can lock a cluster, and of installs or restarts that can take a fleet down.
