# Starts a run whenever its input changes, waits for it, and fails if it fails. It needs bash and the AWS CLI.
# The provider's own aws_sfn_start_execution action does not wait.

terraform {
  required_version = ">= 1.6"
}

variable "state_machine_arn" {
  type = string
}

variable "input" {
  description = "The execution's input, such as { blueprint = \"standard\", cluster = \"main\", account = \"…\", region = \"…\" }."
  type        = any
}

variable "role_arn" {
  description = "A role in the hub's account to start the run with, if the caller is in another."
  type        = string
  default     = ""
}

# A run that fails leaves this tainted, so the next apply starts another, which resumes it.
resource "terraform_data" "run" {
  triggers_replace = [var.state_machine_arn, jsonencode(var.input)]

  provisioner "local-exec" {
    interpreter = ["bash", "${path.module}/../../run-and-wait"]
    command     = var.state_machine_arn
    environment = { FITOUT_INPUT = jsonencode(var.input), FITOUT_ROLE_ARN = var.role_arn }
  }
}
