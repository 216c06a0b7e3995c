# Lets time pass in an apply, for what a cloud reports as made before it can be used.

terraform {
  required_version = ">= 1.9"
}

variable "seconds" {
  description = "How long to wait."
  type        = number
}

variable "after" {
  description = "Attributes of what to wait for. There is a pause in each apply that changes them."
  type        = any
}

resource "terraform_data" "pause" {
  input            = var.seconds
  triggers_replace = var.after

  # With uv, which the modules need anyway: not every system has a `sleep`.
  provisioner "local-exec" {
    interpreter = ["uv", "run", "--quiet", "--isolated", "--no-project", "--python", "3.12", "python", "-c"]
    command     = "import os, time; time.sleep(float(os.environ['FABRICMAP_PAUSE_SECONDS']))"
    environment = { FABRICMAP_PAUSE_SECONDS = var.seconds }
  }
}
