blocks:
- annotations:
    accelerator.topology.test/domain: nvl-a
  nodes:
  - n[1-2]
  switch: a
- nodes:
  - n[3-8]
switches:
  spine:
    switches:
    - a
