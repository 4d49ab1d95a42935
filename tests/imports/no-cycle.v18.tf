provider "aws" {
  region = local.region
}

variable "environment" {
  default = "form"
}

locals {
  name   = "${local.prefix}${var.environment}"
  prefix = "plat"
  region = "us-east-1"
}

module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "~> 18.0"

  cluster_name    = local.name
  cluster_version = 1.30
  vpc_id          = module.vpc.vpc_id
  subnet_ids      = module.vpc.private_subnets

  cluster_endpoint_private_access = true

  cluster_addons = {
    coredns    = { resolve_conflicts = "OVERWRITE" }
    kube-proxy = {}
    vpc-cni    = { configuration_values = jsonencode({ env = { WARM_IP_TARGET = "5" } }) }
  }

  eks_managed_node_group_defaults = {
    instance_types = ["m6i.large"]
  }

  eks_managed_node_groups = {
    reserved = {
      min_size     = 0
      desired_size = 1
      max_size     = 10
      labels       = { pool = "reserved" }
      taints       = [{ key = "pool", value = "reserved", effect = "NO_SCHEDULE" }]
    }
    general = {
      min_size = 1
      max_size = 10
    }
  }
}
