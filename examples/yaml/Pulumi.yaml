# Run `npm install PATH/pulumi-kubearmor-0.2.0.tgz` in this folder first: it brings the plugin.
name: kubearmor-yaml
description: Installs KubeArmor and confines the running fleet, from YAML.
runtime: yaml

plugins:
  providers:
    - name: kubearmor
      path: node_modules/.bin

config:
  soak:
    type: string
    default: 30s

resources:
  armor:
    type: kubearmor:KubeArmor
    properties:
      excludeNamespaces: [legacy]
      restart:
        statefulSets: restart
        concurrency: { workloads: 10, pods: 20% }
        soak: ${soak}

outputs:
  report: ${armor.report}
