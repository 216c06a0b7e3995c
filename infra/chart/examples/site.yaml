# Only writes the graph to the bucket. The cloud's functions, whose configuration has the source
# `fabric` with `runOn: hall`, publish it.
provider:
  name: infiniband-k8s
engine:
  name: ""
sourceName: fabric
site: hall
config:
  store: s3://example-fabricmap
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/fabricmap-hall
