# Deploys what `stallwatch export` wrote. The template is the only definition of the stack.

terraform {
  required_version = ">= 1.3"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

variable "export_dir" {
  description = "The folder that stallwatch export wrote."
  type        = string
  validation {
    condition     = fileexists("${var.export_dir}/template.json")
    error_message = "There is no template.json in export_dir. Run: stallwatch export --output FOLDER."
  }
}

variable "name" {
  description = "The stack's name."
  type        = string
  default     = "Stallwatch"
}

variable "tags" {
  description = "Tags for the code's bucket and the stack."
  type        = map(string)
  default     = {}
}

locals {
  template = "${var.export_dir}/template.json"
  # Each key changes with its file's contents, which is how CloudFormation learns of an upgrade.
  template_key = "template-${substr(filesha256(local.template), 0, 16)}.json"
  archives     = toset(regexall("stallwatch-[0-9a-f]{16}\\.zip", file(local.template)))
  files        = merge({ for name in local.archives : name => "${var.export_dir}/${name}" }, { (local.template_key) = local.template })
}

resource "aws_s3_bucket" "code" {
  bucket_prefix = "stallwatch-code-"
  tags          = var.tags
}

resource "aws_s3_object" "file" {
  for_each = local.files
  bucket   = aws_s3_bucket.code.id
  key      = each.key
  source   = each.value

  # A stack whose update fails goes back to the old code, so that stays until the update is over.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_cloudformation_stack" "this" {
  name         = var.name
  template_url = "https://${aws_s3_bucket.code.bucket_regional_domain_name}/${local.template_key}"
  parameters   = { CodeBucket = aws_s3_bucket.code.id, AppendRegionToBucket = "false" }
  capabilities = ["CAPABILITY_IAM"]
  tags         = var.tags
  depends_on   = [aws_s3_object.file]
}

output "outputs" {
  description = "The stack's outputs, such as TopicArn and Version."
  value       = aws_cloudformation_stack.this.outputs
}
