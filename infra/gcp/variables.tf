variable "config" {
  description = "The fabricmap configuration: sources, targets and settings, without `store`. It is checked during plan."
  type        = any
}

variable "project_id" {
  description = "The project that the functions run in, and whose instances a source lists by default."
  type        = string

  validation {
    condition     = can(regex("^([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]$", var.project_id))
    error_message = "project_id must be a project's id, not its name or number."
  }
}

variable "region" {
  description = "Where the functions and the bucket are. The instances may be anywhere."
  type        = string

  validation {
    condition     = can(regex("^[a-z]+(-[a-z]+)+[0-9]+$", var.region))
    error_message = "region must be a region, such as us-central1."
  }
}

variable "queue_region" {
  description = "Where the queues and the schedule are; by default `region`. Not every region has Cloud Tasks and Cloud Scheduler: `gcloud tasks locations list` and `gcloud scheduler locations list` tell."
  type        = string
  default     = null

  validation {
    condition     = var.queue_region == null || can(regex("^[a-z]+(-[a-z]+)+[0-9]+$", var.queue_region))
    error_message = "queue_region must be a region, such as us-central1."
  }

  validation {
    condition     = var.queue_region != null || var.region != "us-east5"
    error_message = "us-east5 has no Cloud Tasks. Set queue_region to a region that `gcloud tasks locations list` shows, such as us-east4."
  }
}

variable "iam_wait_seconds" {
  description = "How long an apply waits for IAM to know new roles and accounts, and again for the builder's bindings."
  type        = number
  default     = 60

  validation {
    condition     = var.iam_wait_seconds >= 0 && var.iam_wait_seconds <= 1800
    error_message = "iam_wait_seconds must be from 0 to 1800."
  }
}

variable "name" {
  description = "Starts the name of every resource. Give each deployment in a project its own."
  type        = string
  default     = "fabricmap"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,18}[a-z0-9]$", var.name))
    error_message = "name must be 2 to 20 lower-case letters, digits and inner hyphens, and start with a letter."
  }
}

variable "tags" {
  description = "Labels for every resource that takes them."
  type        = map(string)
  default     = {}

  validation {
    condition = length(var.tags) <= 60 && alltrue([
      for key, value in var.tags : can(regex("^[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}$", "${key}=${value}"))
    ])
    error_message = "tags must be at most 60 labels, of lower-case letters, digits, hyphens and underscores."
  }
}

variable "alarm_actions" {
  description = "Cloud Monitoring notification channels to tell when an alarm starts."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for each in var.alarm_actions : can(regex("^projects/[^/]+/notificationChannels/[^/]+$", each))])
    error_message = "Each of alarm_actions must be projects/PROJECT/notificationChannels/ID."
  }
}

variable "vpc" {
  description = "Where the discover and publish functions reach private addresses, by Direct VPC egress. `tags` are network tags, for firewall rules."
  type        = object({ network = string, subnetwork = string, tags = optional(list(string), []) })
  default     = null

  validation {
    condition     = var.vpc == null ? true : var.vpc.network != "" && var.vpc.subnetwork != ""
    error_message = "vpc needs a network, and a subnetwork in the functions' region."
  }
}

variable "api_invokers" {
  description = "Members, such as `group:hpc@example.com`, who may call all of the API."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.api_invokers : can(regex("^[A-Za-z]+:.", member))])
    error_message = "Each of api_invokers must be a member such as user:ADDRESS. The API has no check of its own, so allUsers and allAuthenticatedUsers are refused."
  }
}

variable "api_readers" {
  description = "Members who may call `reader_url`, which has only the routes that change nothing."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.api_readers : can(regex("^[A-Za-z]+:.", member))])
    error_message = "Each of api_readers must be a member such as user:ADDRESS. The API has no check of its own, so allUsers and allAuthenticatedUsers are refused."
  }
}

variable "site_members" {
  description = "`runOn` name => the member, such as `serviceAccount:ADDRESS`, that the site runs as. It gets the site's part of the bucket."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for member in values(var.site_members) : can(regex("^[A-Za-z]+:.", member))])
    error_message = "Each value of site_members must be a member such as serviceAccount:ADDRESS."
  }
}

variable "manage_rbac" {
  description = "Whether to make roles and bindings with the `kubernetes` provider. If not, pass the `rbac` output to infra/modules/rbac."
  type        = bool
  default     = true
}

variable "memory_mb" {
  description = "Memory of each function but the trigger. Each has one processor."
  type        = number
  default     = 512

  validation {
    condition     = var.memory_mb >= 512 && var.memory_mb <= 4096 && floor(var.memory_mb) == var.memory_mb
    error_message = "memory_mb must be a whole number from 512 to 4096."
  }
}

variable "packages" {
  description = "Function name (api, trigger, discover-PROVIDER, publish-ENGINE) => a prebuilt zip. The others are built with uv."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for path in values(var.packages) : fileexists(path)])
    error_message = "Each value of packages must be the path of a zip that exists."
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

variable "force_destroy" {
  description = "Whether `terraform destroy` deletes the bucket with the graphs and history in it."
  type        = bool
  default     = false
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
  default     = 600

  validation {
    condition     = var.first_refresh_seconds >= 1 && var.first_refresh_seconds <= 3000 && floor(var.first_refresh_seconds) == var.first_refresh_seconds
    error_message = "first_refresh_seconds must be a whole number from 1 to 3000."
  }
}

variable "kms_key" {
  description = "Your own Cloud KMS key in `region`, for the bucket, the topics, the images and the functions. Their service agents need roles/cloudkms.cryptoKeyEncrypterDecrypter on it."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key == null || can(regex("^projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+$", var.kms_key))
    error_message = "kms_key must be projects/PROJECT/locations/REGION/keyRings/RING/cryptoKeys/KEY."
  }
}

variable "existing_bucket" {
  description = "Name of a bucket of this project, with uniform access, that no other deployment uses, in place of a new one. Its encryption, versioning and lifecycle stay yours. It must be known during plan."
  type        = string
  default     = null

  validation {
    condition     = var.existing_bucket == null || can(regex("^[a-z0-9][a-z0-9_.-]+$", var.existing_bucket))
    error_message = "existing_bucket must be a bucket's name alone, without gs://."
  }
}

variable "api_ingress" {
  description = "From where the API may be called. A caller needs its IAM role in any case."
  type        = string
  default     = "ALLOW_ALL"

  validation {
    condition     = contains(["ALLOW_ALL", "ALLOW_INTERNAL_AND_GCLB", "ALLOW_INTERNAL_ONLY"], var.api_ingress)
    error_message = "api_ingress must be ALLOW_ALL, ALLOW_INTERNAL_AND_GCLB or ALLOW_INTERNAL_ONLY."
  }
}
