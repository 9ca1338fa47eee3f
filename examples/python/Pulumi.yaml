# In this folder, first:
#   npm install PATH/pulumi-kubearmor-0.2.0.tgz
#   pulumi package add ./node_modules/.bin/pulumi-resource-kubearmor
name: kubearmor-python
description: Installs KubeArmor and confines the running fleet, from Python.
runtime: python

plugins:
  providers:
    - name: kubearmor
      path: node_modules/.bin
