variable "tenancy_id" {
  description = "OCID of the tenancy."
  type        = string
}

variable "compartment_id" {
  description = "OCID of the instances' compartment, where the functions go too."
  type        = string
}

variable "region" {
  description = "The tenancy's home region."
  type        = string
}

variable "subnet_id" {
  description = "OCID of a subnet with a service gateway."
  type        = string
}

variable "api_image" {
  description = "The image that you made of `make dist`'s api zip."
  type        = string
}

variable "worker_image" {
  description = "The image that you made of its worker zip."
  type        = string
}

variable "kms_key" {
  description = "OCID of the company's key."
  type        = string
}

variable "bucket" {
  description = "A bucket that is encrypted with that key, and emits object events."
  type        = string
}

variable "cost_center" {
  description = "The value of the defined tag Finance.CostCenter."
  type        = string
}
