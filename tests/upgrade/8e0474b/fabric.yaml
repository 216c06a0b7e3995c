blocks:
- annotations:
    accelerator.topology.test/domain: nvl-a
  nodes:
  - n[1-2,8]
  switch: a
- annotations:
    accelerator.topology.test/domain: nvl-b
  nodes:
  - n[3-7]
  switch: b
switches:
  spine:
    switches:
    - a
    - b
