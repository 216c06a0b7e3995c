# What each source and target needs, for a plan that runs no program. It must agree with `needs()`
# in the parameters' classes, which tests/infra/test_prebuilt.py checks.
#
# A rule is matched against one line for each parameter, as NAME=JSON, and the lines `function=`
# and `credentials=`. It holds if every pattern of `when` matches, and `unless` does not. `$1` is
# what the first pattern captured.

# Secrets, roles and clusters, wherever a parameter names one.
- when: ['(?:^credentials=|^urlSecret=|"keySecret":)"([^"]+)"']
  secrets: [$1]
- when: ['(?:^roleArn=|(?:^cluster=|"cluster":)\{[^}]*"roleArn":)"([^"]+)"']
  roles: [$1]
  aws: [sts:AssumeRole]
- when: ['(?:^cluster=|"cluster":)\{[^}]*"(?:eks|gke|oke)":"([^"]+)"']
  clusters: [$1]
- when: ['(?:^cluster=|"cluster":)\{[^}]*"eks":"[^"]+"(?:,"\w+":null)*\}']
  aws: [eks:DescribeCluster]
- when: ['(?:^cluster=|"cluster":)\{[^}]*"gke":"']
  gcp: [container.clusters.get, container.clusters.connect]
- when: ['(?:^cluster=|"cluster":)\{[^}]*"oke":"']
  oci: [use clusters]

# A Slurm controller by Systems Manager.
- when: ['^controller=.*"ssm":["{]']
  aws: [ssm:SendCommand, ssm:GetCommandInvocation]
- when: ['^controller=.*"tags":\{"']
  aws: [ec2:DescribeInstances]

# The clouds' own providers.
- when: [^function=discover-aws$]
  unless: ^(input|roleArn)="
  aws: [ec2:DescribeInstances, ec2:DescribeInstanceTopology]
- when: [^function=discover-gcp$]
  unless: ^input="
  gcp: [compute.instances.list]
- when: [^function=discover-gcp$]
  unless: ^input="|^zones=\[?"
  gcp: [compute.zones.list]
- when: [^function=discover-gcp$, '^regions=\[?"']
  gcp: [compute.zones.list]
- when: [^function=discover-oci$]
  unless: ^input="
  oci: [read instances]
- when: [^function=discover-oci$]
  unless: ^input="|^racks=true
  oci: [inspect compute-bare-metal-hosts]
- when: [^function=discover-oci$, ^racks=true]
  oci: [read compute-bare-metal-hosts]
- when: [^function=discover-oci$]
  unless: ^input="|^addresses=false
  oci: [inspect vnic-attachments, inspect private-ips]

# Providers that read a Kubernetes cluster.
- when: [^function=discover-(aws-labels|coreweave|crusoe|dra|k8s-node-labels|kubernetes|lldp-k8s)$]
  rbac: [/nodes:list]
- when: ['^accelerator=.*"cluster":\{']
  unless: ^accelerator=.*"source":"none"
  rbac: [/nodes:list]
- when: [^function=discover-infiniband-k8s$, '^nodeSelector=\{"']
  rbac: [/nodes:list]
- when: ['^namespace="(.+)"', ^function=discover-infiniband-k8s$]
  rbac: [$1:/pods:list, $1:/pods/exec:get, $1:/pods/exec:create]

# What the Kubernetes engines share.
- when: [^function=publish-(grove|k8s|kai|kueue|nfd|slinky|volcano)$]
  rbac: [/nodes:list]
- when: [^jobEvents=true]
  rbac: [/events:list, /events:create, /events:patch]
- when: ['^(readPods|jobEvents)=true']
  rbac: [/pods:list, resource.k8s.io/resourceclaims:list, resource.k8s.io/resourceslices:list]
- when: ['^statusConfigMap="([^/]+)/']
  rbac: [$1:/configmaps:get, $1:/configmaps:create, $1:/configmaps:patch, $1:/configmaps:delete]

# Each Kubernetes engine. `k8s` also reads the others' objects, to keep labels that are in use.
- when: [^function=publish-k8s$]
  rbac: [/nodes:patch]
- when: [^function=publish-k8s$, '^(startupTaint|quarantine)=["{t]']
  rbac: [default:/events:create]
- when: [^function=publish-k8s$, '^quarantine=[{t]']
  rbac: [/nodes/status:patch]
- when: [^function=publish-grove$]
  rbac: [grove.io/clustertopologybindings:create, grove.io/clustertopologybindings:patch, grove.io/clustertopologybindings:delete]
- when: [^function=publish-(grove|k8s)$]
  rbac: [grove.io/clustertopologybindings:get, grove.io/podcliquesets:list]
- when: [^function=publish-kai$]
  rbac: [kai.scheduler/topologies:create, kai.scheduler/topologies:patch, kai.scheduler/topologies:delete]
- when: [^function=publish-(kai|k8s)$]
  rbac: [kai.scheduler/topologies:get, scheduling.run.ai/podgroups:list, grove.io/clustertopologybindings:list]
- when: [^function=publish-kueue$]
  rbac:
    - kueue.x-k8s.io/topologies:create
    - kueue.x-k8s.io/topologies:patch
    - kueue.x-k8s.io/topologies:delete
    - kueue.x-k8s.io/admissionchecks:list
    - kueue.x-k8s.io/clusterqueues:list
    - kueue.x-k8s.io/localqueues:list
- when: [^function=publish-(kueue|k8s)$]
  rbac: [kueue.x-k8s.io/topologies:get, kueue.x-k8s.io/resourceflavors:list]
- when: [^function=publish-volcano$]
  rbac:
    - topology.volcano.sh/hypernodes:list
    - topology.volcano.sh/hypernodes:create
    - topology.volcano.sh/hypernodes:patch
    - topology.volcano.sh/hypernodes:delete
- when: ['^namespace="(.+)"', ^function=publish-nfd$]
  rbac: &nfd
    - $1:nfd.k8s-sigs.io/nodefeatures:list
    - $1:nfd.k8s-sigs.io/nodefeatures:create
    - $1:nfd.k8s-sigs.io/nodefeatures:patch
    - $1:nfd.k8s-sigs.io/nodefeatures:delete
    - $1:nfd.k8s-sigs.io/nodefeaturegroups:list
    - $1:nfd.k8s-sigs.io/nodefeaturegroups:create
    - $1:nfd.k8s-sigs.io/nodefeaturegroups:patch
    - $1:nfd.k8s-sigs.io/nodefeaturegroups:delete
- when: [^function=publish-nfd$]
  unless: ^namespace="
  value: node-feature-discovery # in place of $1
  rbac: *nfd
- when: ['^namespace="(.+)"', ^function=publish-slinky$]
  rbac: [$1:/pods:list, $1:/configmaps:get]
- when: ['^namespace="(.+)"', ^function=publish-slinky$]
  unless: ^configUpdateMode="none"
  rbac: [$1:/configmaps:create, $1:/configmaps:patch]
- when: [^function=publish-slinky$, ^useDynamicNodes=true]
  rbac: [/nodes:patch]
# This is wider than `needs()` for a topology that has both `partition` and `podSelector`.
- when: ['^namespace="(.+)"', ^function=publish-slinky$, '^checkLoaded=true|^topologies=.*"partition":"']
  rbac: [$1:/pods/exec:get, $1:/pods/exec:create]
