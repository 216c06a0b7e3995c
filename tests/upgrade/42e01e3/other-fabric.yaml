blocks:
- annotations:
    accelerator.topology.test/domain: nvl-x
  nodes:
  - m[1-2]
  switch: x
- annotations:
    accelerator.topology.test/domain: nvl-y
  nodes:
  - m[3-4]
  switch: y
switches:
  spine:
    switches:
    - x
    - y
