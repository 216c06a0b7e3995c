variable "config" {
  description = "The fabricmap configuration: sources, targets and settings, without `store`. It is checked during plan. `schedule` is 1h unless given."
  type        = any
}

variable "tenancy_id" {
  description = "OCID of the tenancy. Compute hosts are listed there, so the policies live there."
  type        = string

  validation {
    condition     = startswith(var.tenancy_id, "ocid1.tenancy.")
    error_message = "tenancy_id must be a tenancy's OCID."
  }
}

variable "compartment_id" {
  description = "OCID of the compartment for the functions, the bucket and the rest."
  type        = string

  validation {
    condition     = startswith(var.compartment_id, "ocid1.compartment.")
    error_message = "compartment_id must be a compartment's OCID."
  }
}

variable "region" {
  description = "The region of the `oci` provider, such as us-ashburn-1."
  type        = string

  validation {
    condition     = can(regex("^[a-z]+(-[a-z]+)+-[0-9]+$", var.region))
    error_message = "region must be a full name, such as us-ashburn-1."
  }
}

variable "vcn" {
  description = "Where the functions run. The subnets need a service gateway, and a route to the cluster or controller."
  type        = object({ subnet_ids = list(string), network_security_group_ids = optional(list(string), []) })

  validation {
    condition     = length(var.vcn.subnet_ids) >= 1 && length(var.vcn.subnet_ids) <= 3
    error_message = "vcn needs one to three subnets."
  }
}

variable "name" {
  description = "Starts the name of every resource. Give each deployment in a tenancy its own."
  type        = string
  default     = "fabricmap"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,22}[a-z0-9]$", var.name))
    error_message = "name must be 2 to 24 lower-case letters, digits and inner hyphens, and start with a letter."
  }
}

variable "tags" {
  description = "Free-form tags for every resource that takes them."
  type        = map(string)
  default     = {}

  validation {
    condition     = length(var.tags) <= 10
    error_message = "OCI takes at most 10 free-form tags."
  }
}

variable "alarm_actions" {
  description = "OCIDs of Notifications topics for alarms. By default the module makes one."
  type        = list(string)
  default     = []

  validation {
    condition     = length(var.alarm_actions) <= 5 && alltrue([for id in var.alarm_actions : startswith(id, "ocid1.onstopic.")])
    error_message = "alarm_actions must be at most 5 topics' OCIDs."
  }
}

variable "manage_policies" {
  description = "Whether to make the IAM policies, which OCI allows only in the home region. If not, make them from the `policies` output."
  type        = bool
  default     = true
}

variable "manage_rbac" {
  description = "Whether to make roles and bindings with the `kubernetes` provider. If not, pass the `rbac` output to infra/modules/rbac."
  type        = bool
  default     = true
}

variable "oke_endpoint" {
  description = "Which endpoint of an OKE cluster the functions call: private or public."
  type        = string
  default     = "private"

  validation {
    condition     = contains(["private", "public"], var.oke_endpoint)
    error_message = "oke_endpoint must be private or public."
  }
}

variable "architecture" {
  description = "The functions' processor: x86_64 or arm64."
  type        = string
  default     = "x86_64"

  validation {
    condition     = contains(["arm64", "x86_64"], var.architecture)
    error_message = "architecture must be arm64 or x86_64."
  }
}

variable "memory_mb" {
  description = "Memory of each function but the trigger and the waiter."
  type        = number
  default     = 512

  validation {
    condition     = contains([256, 512, 1024, 2048, 3072], var.memory_mb)
    error_message = "memory_mb must be 256, 512, 1024, 2048 or 3072."
  }
}

variable "log_retention_days" {
  description = "How long logs are kept."
  type        = number
  default     = 30

  validation {
    condition     = contains([30, 60, 90, 120, 150, 180], var.log_retention_days)
    error_message = "log_retention_days must be 30, 60, 90, 120, 150 or 180."
  }
}

variable "log_wait_seconds" {
  description = "How long the first apply waits for the first refresh to reach the log, before it connects the alarms to it."
  type        = number
  default     = 180

  validation {
    condition     = var.log_wait_seconds >= 0 && var.log_wait_seconds <= 1800
    error_message = "log_wait_seconds must be from 0 to 1800."
  }
}

variable "packages" {
  description = "Function name (api, trigger, discover-PROVIDER, publish-ENGINE) => a prebuilt image in this region's registry. The others are built and pushed."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for image in values(var.packages) : can(regex("^[^/ ]+/[^ ]+:[\\w.-]+$", image))])
    error_message = "Each value of packages must be an image, as REGISTRY/NAMESPACE/REPOSITORY:TAG."
  }
}

variable "plugins" {
  description = "Pinned requirements, such as `acme-fabric==1.2`, that hold further providers or engines."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for plugin in var.plugins : can(regex("^[A-Za-z0-9].*(==|@)", plugin))])
    error_message = "Pin each plugin, as NAME==VERSION or NAME @ URL."
  }
}

variable "container_tool" {
  description = "What builds and pushes the images: docker or podman, signed in to the registry."
  type        = string
  default     = "docker"

  validation {
    condition     = contains(["docker", "podman"], var.container_tool)
    error_message = "container_tool must be docker or podman."
  }
}

variable "registry" {
  description = "Host of the region's container registry, if it is not REGION.ocir.io."
  type        = string
  default     = null

  validation {
    condition     = var.registry == null || can(regex("^[a-z0-9.-]+$", var.registry))
    error_message = "registry must be a host name."
  }
}

variable "on_demand" {
  description = "Engines, such as graph and slurm, to deploy only so that they return their text to HTTP requests."
  type        = list(string)
  default     = []
}

variable "wait_for_first_refresh" {
  description = "Whether an apply ends only when `doctor` passes for each target of the functions, or else fails with its words. By default it waits if every function is in `packages`, since the plan then checks less."
  type        = bool
  default     = null
}

variable "first_refresh_seconds" {
  description = "How long it waits. Errors are retried meanwhile, since new roles take a while to work."
  type        = number
  default     = 280

  validation {
    condition     = var.first_refresh_seconds >= 1 && var.first_refresh_seconds <= 280 && floor(var.first_refresh_seconds) == var.first_refresh_seconds
    error_message = "first_refresh_seconds must be a whole number from 1 to 280."
  }
}

variable "kms_key" {
  description = "OCID of your own Vault key, for the bucket. An existing_bucket must have it already. It must be known during plan."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key == null || can(regex("^ocid1[.]key[.]", var.kms_key))
    error_message = "kms_key must be a key's OCID."
  }
}

variable "existing_bucket" {
  description = "Name of a bucket that emits object events, and that no other deployment uses, in place of a new one. Its versioning and lifecycle stay yours. It must be known during plan."
  type        = string
  default     = null

  validation {
    condition     = var.existing_bucket == null || can(regex("^[A-Za-z0-9_.-]+$", var.existing_bucket))
    error_message = "existing_bucket must be a bucket's name alone."
  }
}

variable "defined_tags" {
  description = "NAMESPACE.KEY => value, for every resource that takes defined tags."
  type        = map(string)
  default     = null

  validation {
    condition     = var.defined_tags == null ? true : alltrue([for key in keys(var.defined_tags) : can(regex("^[^. ]+[.][^. ]+$", key))])
    error_message = "Each key of defined_tags must be NAMESPACE.KEY."
  }
}
