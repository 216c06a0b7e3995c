variable "config" {
  description = "The fabricmap configuration: sources, targets and settings, without `store`. It is checked during plan."
  type        = any
}

variable "name" {
  description = "Starts the name of every resource. Give each deployment in an account its own."
  type        = string
  default     = "fabricmap"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,22}[a-z0-9]$", var.name))
    error_message = "name must be 2 to 24 lower-case letters, digits and inner hyphens, and start with a letter."
  }

  validation {
    condition     = !can(regex("^(aws|amazon|amzn)", var.name))
    error_message = "Systems Manager reserves names that start with aws, amazon or amzn."
  }
}

variable "tags" {
  description = "Tags for every resource that takes them."
  type        = map(string)
  default     = {}

  validation {
    condition     = length(var.tags) <= 50
    error_message = "AWS takes at most 50 tags."
  }
}

variable "alarm_actions" {
  description = "ARNs, such as an SNS topic's, to notify when an alarm starts or ends."
  type        = list(string)
  default     = []

  validation {
    condition     = length(var.alarm_actions) <= 5 && alltrue([for arn in var.alarm_actions : startswith(arn, "arn:")])
    error_message = "alarm_actions must be at most 5 ARNs."
  }
}

variable "vpc" {
  description = "Where the discover and publish functions run, to reach a private cluster or controller. By default outside any VPC."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
  default     = null

  validation {
    condition     = var.vpc == null ? true : length(var.vpc.subnet_ids) > 0 && length(var.vpc.security_group_ids) > 0
    error_message = "vpc needs at least one subnet and one security group."
  }
}

variable "manage_access_entries" {
  description = "Whether to make an access entry in each EKS cluster. If not, map the roles to the groups of the `rbac` output yourself."
  type        = bool
  default     = true
}

variable "manage_rbac" {
  description = "Whether to make roles and bindings with the `kubernetes` provider. If not, pass the `rbac` output to infra/modules/rbac."
  type        = bool
  default     = true
}

variable "permissions_boundary" {
  description = "ARN of a policy that bounds every role."
  type        = string
  default     = null

  validation {
    condition     = var.permissions_boundary == null || can(regex("^arn:[^:]+:iam::[^:]+:policy/", var.permissions_boundary))
    error_message = "permissions_boundary must be a policy's ARN."
  }
}

variable "architecture" {
  description = "The functions' processor: arm64 or x86_64."
  type        = string
  default     = "arm64"

  validation {
    condition     = contains(["arm64", "x86_64"], var.architecture)
    error_message = "architecture must be arm64 or x86_64."
  }
}

variable "memory_mb" {
  description = "Memory of each function but the trigger. Lambda gives processor time in proportion."
  type        = number
  default     = 512

  validation {
    condition     = var.memory_mb >= 256 && var.memory_mb <= 10240 && floor(var.memory_mb) == var.memory_mb
    error_message = "memory_mb must be a whole number from 256 to 10240."
  }
}

variable "log_retention_days" {
  description = "How long logs are kept."
  type        = number
  default     = 30

  validation {
    condition     = contains([1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653], var.log_retention_days)
    error_message = "log_retention_days must be a period that CloudWatch Logs offers, such as 7, 30, 90 or 365."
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
  default     = 300

  validation {
    condition     = var.first_refresh_seconds >= 1 && var.first_refresh_seconds <= 840 && floor(var.first_refresh_seconds) == var.first_refresh_seconds
    error_message = "first_refresh_seconds must be a whole number from 1 to 840."
  }
}

variable "function_url" {
  description = "Whether to give the HTTP API a function URL. Without one, `--remote` calls it by Lambda's Invoke."
  type        = bool
  default     = true
}

variable "event_accounts" {
  description = "Other accounts that may forward their instance events, with the module in ./forward."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for account in var.event_accounts : can(regex("^[0-9]{12}$", account))])
    error_message = "Each of event_accounts must be an account's 12 digits."
  }
}

variable "kms_key" {
  description = "ARN of your own KMS key, for the bucket, the queues, the logs and the functions' environment. Its policy must admit CloudWatch Logs."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key == null || can(regex("^arn:[^:]+:kms:[^:]+:[0-9]{12}:key/", var.kms_key))
    error_message = "kms_key must be a key's ARN, not its id or an alias."
  }
}

variable "existing_bucket" {
  description = "Name of a bucket in this region that no other deployment uses, in place of a new one. Its encryption, policy, versioning and lifecycle stay yours. It must be known during plan."
  type        = string
  default     = null

  validation {
    condition     = var.existing_bucket == null || can(regex("^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$", var.existing_bucket))
    error_message = "existing_bucket must be a bucket's name alone, and one without dots, which S3's certificates do not cover."
  }
}

variable "access_log_bucket" {
  description = "Name of the bucket that gets the store's access logs, under NAME/. It must be known during plan."
  type        = string
  default     = null
}

variable "role_path" {
  description = "The path of every role, such as /service/."
  type        = string
  default     = "/"

  validation {
    condition     = can(regex("^/([!-~]+/)?$", var.role_path))
    error_message = "role_path must begin and end with a slash."
  }
}

variable "max_concurrency" {
  description = "The most invocations of each function at a time. Lambda reserves them from the account's quota. By default nothing is reserved."
  type        = number
  default     = null

  validation {
    condition     = var.max_concurrency == null ? true : var.max_concurrency >= 2 && floor(var.max_concurrency) == var.max_concurrency
    error_message = "max_concurrency must be a whole number, and at least 2, the least that a queue's mapping takes."
  }
}
