blocks:
- annotations:
    accelerator.topology.test/domain: nvl-a
  nodes:
  - n[1-2]
  switch: a
switches:
  spine:
    switches:
    - a
