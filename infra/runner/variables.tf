variable "values" {
  description = "The chart's values: provider, engine, config and the rest of infra/chart/values.yaml."
  type        = any

  validation {
    condition     = try(length(var.values.provider.creds), 0) == 0
    error_message = "provider.creds would be kept in Terraform's state. Put them in a Secret, and name it as config.credentialsSecret."
  }

  validation {
    condition     = can(var.values.provider.name) || can(var.values.config.sources) || var.site != null
    error_message = "Give provider.name, config.sources, or the variable site."
  }
}

variable "image" {
  description = "Where you pushed the image of functions/runner/Dockerfile. The tag is by default this release's version; a digest pins the image."
  type        = object({ repository = string, tag = optional(string, ""), digest = optional(string, "") })
}

variable "site" {
  description = "To share a cloud module's bucket: a `runOn` name of its configuration, and its output config_url."
  type        = object({ name = string, config_url = string })
  default     = null
}

variable "name" {
  description = "Of the release, its Service and its other objects."
  type        = string
  default     = "fabricmap"

  validation {
    condition     = can(regex("^[a-z]([a-z0-9-]{0,51}[a-z0-9])?$", var.name))
    error_message = "Use up to 53 lower-case letters, digits and hyphens, starting with a letter."
  }
}

variable "namespace" {
  description = "Where the runner runs."
  type        = string
  default     = "fabricmap"
}

variable "create_namespace" {
  description = "Make the namespace if it is missing."
  type        = bool
  default     = true
}

variable "wait" {
  description = "Wait until the pods are ready."
  type        = bool
  default     = true
}
