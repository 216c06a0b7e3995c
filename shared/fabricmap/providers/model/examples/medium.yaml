# 64 nodes in three tiers: eight to a leaf, four leaves to a spine.
switches:
  core: {switches: [spine1, spine2]}
  spine1: {switches: [leaf1, leaf2, leaf3, leaf4]}
  spine2: {switches: [leaf5, leaf6, leaf7, leaf8]}
blocks:
- switch: leaf1
  nodes: ["gpu[01-08]"]
  annotations: {accelerator.topology.test/domain: nvl1}
- switch: leaf2
  nodes: ["gpu[09-16]"]
  annotations: {accelerator.topology.test/domain: nvl2}
- switch: leaf3
  nodes: ["gpu[17-24]"]
  annotations: {accelerator.topology.test/domain: nvl3}
- switch: leaf4
  nodes: ["gpu[25-32]"]
  annotations: {accelerator.topology.test/domain: nvl4}
- switch: leaf5
  nodes: ["gpu[33-40]"]
  annotations: {accelerator.topology.test/domain: nvl5}
- switch: leaf6
  nodes: ["gpu[41-48]"]
  annotations: {accelerator.topology.test/domain: nvl6}
- switch: leaf7
  nodes: ["gpu[49-56]"]
  annotations: {accelerator.topology.test/domain: nvl7}
- switch: leaf8
  nodes: ["gpu[57-64]"]
  annotations: {accelerator.topology.test/domain: nvl8}
