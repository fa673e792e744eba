# Bakes an Amazon Linux image in which cfn-boot replaces cfn-init and cfn-signal. Run packaging/build first, and then:
#   packer init . && packer build -var rpm=../../target/dist/cfn-boot-VERSION-1.x86_64.rpm .

packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
      version = "~> 1.3"
    }
  }
}

variable "rpm" {
  type = string
}

source "amazon-ebs" "linux" {
  ami_name      = "cfn-boot-{{timestamp}}"
  instance_type = "t3.micro"
  ssh_username  = "ec2-user"

  source_ami_filter {
    filters     = { name = "al2023-ami-2023.*-x86_64" }
    owners      = ["amazon"]
    most_recent = true
  }
}

build {
  sources = ["source.amazon-ebs.linux"]

  provisioner "file" {
    source      = var.rpm
    destination = "/tmp/cfn-boot.rpm"
  }

  # With --first-boot as well, an instance configures itself without a command in user data.
  provisioner "shell" {
    inline = ["sudo rpm -U /tmp/cfn-boot.rpm", "sudo cfn-boot install"]
  }
}
