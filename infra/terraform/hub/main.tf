# Installs a hub from the zips of infra/build. The CloudFormation template stays the one description of it.

terraform {
  required_version = ">= 1.6"
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws", version = ">= 5.0" }
  }
}

variable "name" {
  description = "Of the stack, the state machine and the event bus."
  type        = string
  default     = "fitout"
}

variable "parameters" {
  description = "Those of infra/hub.yaml, such as MemberAccounts."
  type        = map(string)
  default     = {}
}

variable "dist" {
  description = "The folder that infra/build wrote, if it is not this checkout's."
  type        = string
  default     = null
}

locals {
  root     = "${path.module}/../../.."
  dist     = coalesce(var.dist, "${local.root}/dist")
  template = yamldecode(file("${local.root}/infra/hub.yaml"))
  # By logical id: the property that names a local file, and that file.
  files = merge(
    { for id, it in local.template.Resources : id => {
      property = "CodeUri", path = "${local.dist}/${trimprefix(it.Properties.CodeUri, "../dist/")}"
    } if it.Type == "AWS::Serverless::Function" },
    { for id, it in local.template.Resources : id => {
      property = "DefinitionUri", path = "${local.root}/infra/${it.Properties.DefinitionUri}"
    } if it.Type == "AWS::Serverless::StateMachine" },
  )
  packaged = jsonencode(merge(local.template, {
    Resources = merge(local.template.Resources, { for id, file in local.files : id => merge(local.template.Resources[id], {
      Properties = merge(local.template.Resources[id].Properties, {
        (file.property) = "s3://${aws_s3_bucket.artifacts.bucket}/${aws_s3_object.file[id].key}"
      })
    }) })
  }))
}

resource "aws_s3_bucket" "artifacts" {
  bucket_prefix = "fitout-artifacts-"
  force_destroy = true
}

# A key that follows the content is what makes CloudFormation notice new code.
resource "aws_s3_object" "file" {
  for_each = local.files
  bucket   = aws_s3_bucket.artifacts.bucket
  key      = "${each.key}/${filesha256(each.value.path)}"
  source   = each.value.path

  # An update that fails rolls back to the old zips, so they go only once the stack has been updated.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_s3_object" "template" {
  bucket  = aws_s3_bucket.artifacts.bucket
  key     = "hub/${sha256(local.packaged)}.json"
  content = local.packaged

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_cloudformation_stack" "hub" {
  name         = var.name
  template_url = "https://${aws_s3_bucket.artifacts.bucket_regional_domain_name}/${aws_s3_object.template.key}"
  parameters   = merge({ Architecture = trimspace(file("${local.dist}/architecture")) }, var.parameters)
  capabilities = ["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]
}

output "state_machine_arn" {
  value = aws_cloudformation_stack.hub.outputs["StateMachineArn"]
}

output "stack_outputs" {
  value = aws_cloudformation_stack.hub.outputs
}
