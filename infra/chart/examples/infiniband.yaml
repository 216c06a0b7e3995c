# Labels from an InfiniBand fabric, with NVLink domains from the GPU Operator's label.
provider:
  name: infiniband-k8s
  params:
    nodeSelector: {nvidia.com/gpu.present: "true"}
    accelerator:
      source: kubernetes-label
      kubernetesLabel: {key: nvidia.com/gpu.clique}
