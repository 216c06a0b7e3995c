# For examples/demo.sh. On a real cluster, drop the two inputs, and give a slurm target
# `topologyConfigPath: /etc/slurm/topology.conf` and `reconfigure: true`.
store: state
sources:
  fabric:
    provider: infiniband
    params:
      input: fabric.ibnet
      accelerator: {source: nvidia-smi, input: cliques.txt}
targets:
  tree: {source: fabric, engine: slurm}
  blocks: {source: fabric, engine: slurm, params: {plugin: topology/block}}
  instances: {source: fabric, engine: graph, params: {topologyConfigPath: instances.json}}
