# Slurm blocks for Slinky, from NetQ. The Secret's credentials.yaml holds username and password.
provider:
  name: netq
  params: {apiUrl: "https://netq.example.com"}
engine:
  name: slinky
  params:
    namespace: slurm
    podSelector:
      matchLabels: {app.kubernetes.io/name: slurmd}
    plugin: topology/block
    topologyConfigmapName: slurm-config-extra
    topologyConfigPath: topology.conf
    checkLoaded: true
config:
  credentialsSecret: netq
