variable "config" {
  description = "The fabricmap configuration, without `store`."
  type        = any

  validation {
    condition     = can(keys(var.config))
    error_message = "config must be a mapping. Read a file with yamldecode(file(...))."
  }
}

variable "store" {
  description = "URL of the store that the calling module makes. It may be unknown until apply."
  type        = string
  default     = ""
}

variable "runtime" {
  description = <<-END
    What the platform's packages look like.
      platform:  uv's --python-platform, such as x86_64-manylinux_2_34.
      extras:    extras of fabricmap that every function needs.
      groups:    dependency groups of pyproject.toml to install too.
      libraries: the folder of the package that libraries go to; by default its root.
      files:     path in the package => file or folder of the repository.
      contents:  path in the package => text.
      prune:     globs of what to leave out, relative to `libraries`.
      keep:      globs of what `prune` spares.
      only_for:  function name => globs that are pruned from every other function's package.
      format:    zip or folder.
  END
  type = object({
    platform  = string
    python    = optional(string, "3.12")
    extras    = optional(list(string), [])
    groups    = optional(list(string), [])
    libraries = optional(string, "")
    files     = optional(map(string), {})
    contents  = optional(map(string), {})
    prune     = optional(list(string), [])
    keep      = optional(list(string), [])
    only_for  = optional(map(list(string)), {})
    format    = optional(string, "zip")
  })

  validation {
    condition     = contains(["zip", "folder"], var.runtime.format)
    error_message = "format must be zip or folder."
  }
}

variable "platform" {
  description = "What refusals.py must know of the calling module: its cloud (aws, gcp or oci), on AWS its account, and whether it makes RBAC."
  type        = object({ cloud = string, account = optional(string, ""), manage_rbac = optional(bool, false) })
}

variable "plugins" {
  description = "Pinned requirements that hold further providers or engines."
  type        = list(string)
  default     = []
}

variable "packages" {
  description = "Function name => a prebuilt zip, which is used in place of building one. Functions that are not deployed are passed over."
  type        = map(string)
  default     = {}
}

variable "on_demand" {
  description = "Engines to deploy with no target."
  type        = list(string)
  default     = []
}
