module "eks" {
  source = "terraform-aws-modules/eks/aws"

  name               = var.name
  kubernetes_version = "1.33"

  addons = {
    vpc-cni = { before_compute = true }
    coredns = { addon_version = "v1.11.4-eksbuild.2" }
  }

  eks_managed_node_groups = {
    arm = {
      ami_type       = "BOTTLEROCKET_ARM_64"
      instance_types = ["m7g.large"]
      capacity_type  = "SPOT"
      taints         = { spot = { key = "spot", effect = "PREFER_NO_SCHEDULE" } }

      iam_role_additional_policies = { ssm = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore", own = aws_iam_policy.own.arn }
      block_device_mappings        = { data = { device_name = "/dev/xvdb", ebs = { volume_size = 100, encrypted = true } } }
    }
  }

  fargate_profiles = { batch = { selectors = [{ namespace = "batch" }] } }

  access_entries = {
    admins = {
      principal_arn = "arn:aws:iam::444455556666:role/admins"
      policy_associations = {
        all = { policy_arn = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy", access_scope = { type = "cluster" } }
      }
    }
  }
}
