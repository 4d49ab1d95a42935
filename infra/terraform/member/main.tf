# Installs the roles that a hub assumes in this account, and with HubRegion the rules that forward its events.

terraform {
  required_version = ">= 1.6"
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws", version = ">= 5.0" }
  }
}

variable "hub_account_id" {
  type = string
  validation {
    condition     = can(regex("^[0-9]{12}$", var.hub_account_id))
    error_message = "An account id is 12 digits."
  }
}

variable "parameters" {
  description = "The others of infra/member.yaml, such as HubRegion."
  type        = map(string)
  default     = {}
}

resource "aws_cloudformation_stack" "member" {
  name = "fitout-member"

  # The provider's own YAML reader rejects keys such as Fn::Sub between braces.
  template_body = jsonencode(yamldecode(file("${path.module}/../../member.yaml")))
  parameters    = merge(var.parameters, { HubAccountId = var.hub_account_id })
  capabilities  = ["CAPABILITY_NAMED_IAM"]
}
