# Check a change with `fabricmap check -c FILE`, then `systemctl restart fabricmap`.
store: /var/lib/fabricmap
http:
  host: 127.0.0.1
  port: 49021

sources:
  fabric:
    provider: infiniband  # runs ibnetdiscover on this machine

targets:
  slurm:
    source: fabric
    engine: slurm
    observeOnly: true  # remove this once `fabricmap plan` shows what you expect
    params:
      plugin: topology/tree
      topologyConfigPath: /etc/slurm/topology.conf
      reconfigure: true
      # adopt: true  # to replace a file that you or another tool wrote
