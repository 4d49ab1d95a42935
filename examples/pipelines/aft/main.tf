# For an account customization of AFT, which runs in the vended account. Its state machine hook is no use here:
# it comes before the customizations, and carries on after a failure.

variable "hub_account_id" {
  type = string
}

data "aws_caller_identity" "this" {}

module "member" {
  source         = "../../../infra/terraform/member"
  hub_account_id = var.hub_account_id
  parameters     = { HubRegion = "us-east-1" }
}

module "cluster" {
  source            = "../../../infra/terraform/run"
  depends_on        = [module.member]
  state_machine_arn = "arn:aws:states:us-east-1:${var.hub_account_id}:stateMachine:fitout"
  # A role of your own in the hub's account, which trusts the pipeline.
  role_arn = "arn:aws:iam::${var.hub_account_id}:role/start-fitout"
  input = {
    blueprint = "vended"
    cluster   = "main"
    account   = data.aws_caller_identity.this.account_id
    region    = "us-east-1"
    options   = { createCluster = true, waitForAccount = true }
  }
}

terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
