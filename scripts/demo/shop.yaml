# The demo's own fleet: each workload is one way for a careless restart to go wrong.

# Evicted as fast as its budget allows.
apiVersion: apps/v1
kind: Deployment
metadata: { name: storefront }
spec:
  replicas: 4
  selector: { matchLabels: { app: storefront } }
  template:
    metadata: { labels: { app: storefront } }
    spec: { containers: [{ name: web, image: "shop/storefront:1" }] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: storefront }
spec: { minAvailable: 3, selector: { matchLabels: { app: storefront } } }
---
# One replica: its successor must be up before it goes.
apiVersion: apps/v1
kind: Deployment
metadata: { name: checkout }
spec:
  replicas: 1
  selector: { matchLabels: { app: checkout } }
  template:
    metadata: { labels: { app: checkout } }
    spec: { containers: [{ name: api, image: "shop/checkout:1" }] }
---
# One pod on each node, and no room for another: a rolling restart would wait for ever.
apiVersion: apps/v1
kind: Deployment
metadata: { name: gateway }
spec:
  replicas: 3
  selector: { matchLabels: { app: gateway } }
  template:
    metadata: { labels: { app: gateway } }
    spec:
      containers: [{ name: proxy, image: "shop/gateway:1" }]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - { topologyKey: kubernetes.io/hostname, labelSelector: { matchLabels: { app: gateway } } }
---
# Two workloads under one budget, which their own controllers would not consult.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: queue-a }
spec:
  replicas: 2
  serviceName: queue
  selector: { matchLabels: { app: queue, shard: a } }
  template:
    metadata: { labels: { app: queue, shard: a } }
    spec: { containers: [{ name: broker, image: "shop/queue:1" }] }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: queue-b }
spec:
  replicas: 2
  serviceName: queue
  selector: { matchLabels: { app: queue, shard: b } }
  template:
    metadata: { labels: { app: queue, shard: b } }
    spec: { containers: [{ name: broker, image: "shop/queue:1" }] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: queue }
spec: { maxUnavailable: 1, selector: { matchLabels: { app: queue } } }
---
# Cannot be restarted without a gap, so it is left alone until `allowDowntime` names it.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: ledger }
spec:
  replicas: 1
  serviceName: ledger
  selector: { matchLabels: { app: ledger } }
  template:
    metadata: { labels: { app: ledger } }
    spec: { containers: [{ name: database, image: "shop/ledger:1" }] }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
