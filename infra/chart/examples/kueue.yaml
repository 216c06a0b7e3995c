# Labels from Crusoe's own, and a Kueue Topology of spines, leaves and NVLink domains.
provider:
  name: crusoe
engine:
  params: {levelLabels: true}
config:
  targets:
    kueue:
      source: main
      engine: kueue
      params:
        levels: [fabricmap/spine, fabricmap/leaf, fabricmap/domain]
