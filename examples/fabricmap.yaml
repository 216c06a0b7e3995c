# For examples/demo.sh. On a real cluster, drop `store` and the two inputs, and give the path
# /etc/slurm/topology.conf.
store: state
sources:
  fabric:
    provider: infiniband
    params:
      input: fabric.ibnet
      accelerator: {source: nvidia-smi, input: cliques.txt}
targets:
  slurm:
    source: fabric
    engine: slurm
    params: {topologyConfigPath: slurm/topology.conf, reconfigure: true, adopt: true}
