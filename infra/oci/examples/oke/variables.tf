variable "tenancy_id" {
  description = "OCID of the tenancy."
  type        = string
}

variable "compartment_id" {
  description = "OCID of the compartment of the GPU instances. fabricmap goes there too."
  type        = string
}

variable "region" {
  description = "The instances' region, which here is also the tenancy's home region."
  type        = string
}

variable "subnet_id" {
  description = "OCID of a subnet with a service gateway."
  type        = string
}

variable "cluster_id" {
  description = "OCID of the OKE cluster."
  type        = string
}

variable "kube_context" {
  description = "That cluster's context in your kubeconfig."
  type        = string
}
