# Lets time pass in an apply, for what a cloud reports as made before it can be used.

terraform {
  required_version = ">= 1.9"

  required_providers {
    time = {
      source  = "hashicorp/time"
      version = ">= 0.11"
    }
  }
}

variable "seconds" {
  description = "How long to wait."
  type        = number
}

variable "after" {
  description = "Attributes of what to wait for. There is a pause in each apply that changes them."
  type        = any
}

resource "time_sleep" "pause" {
  create_duration = "${var.seconds}s"
  triggers        = { after = sha256(jsonencode(var.after)) }

  lifecycle {
    ignore_changes = [create_duration] # it matters only at the next pause
  }
}
