# shellcheck shell=sh
# Gives the old names back to AWS's tools, and leaves no link to a unit that is about to go.
/usr/bin/cfn-boot uninstall
rm -f /etc/systemd/system/multi-user.target.wants/cfn-boot-resume.service \
  /etc/systemd/system/multi-user.target.wants/cfn-boot.service
