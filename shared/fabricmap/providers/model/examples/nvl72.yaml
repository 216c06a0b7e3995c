# Four NVL72 racks of 18 nodes, two to a spine.
switches:
  core: {switches: [spine1, spine2]}
  spine1: {switches: [leaf1, leaf2]}
  spine2: {switches: [leaf3, leaf4]}
blocks:
- switch: leaf1
  nodes: ["rack1-n[01-18]"]
  annotations: {accelerator.topology.test/domain: nvl1}
- switch: leaf2
  nodes: ["rack2-n[01-18]"]
  annotations: {accelerator.topology.test/domain: nvl2}
- switch: leaf3
  nodes: ["rack3-n[01-18]"]
  annotations: {accelerator.topology.test/domain: nvl3}
- switch: leaf4
  nodes: ["rack4-n[01-18]"]
  annotations: {accelerator.topology.test/domain: nvl4}
