# Labels from Crusoe's own, and a Kueue Topology of those labels.
provider:
  name: crusoe
config:
  targets:
    kueue: {source: main, engine: kueue}
