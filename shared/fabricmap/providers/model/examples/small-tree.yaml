# Eight nodes on two leaves, with one accelerator domain to a leaf.
switches:
  spine: {switches: [leaf1, leaf2]}
blocks:
- switch: leaf1
  nodes: ["node[1-4]"]
  annotations: {accelerator.topology.test/domain: nvl1}
- switch: leaf2
  nodes: ["node[5-8]"]
  annotations: {accelerator.topology.test/domain: nvl2}
