# This needs no root and no AWS, and writes only under /tmp. Try `cfn-boot plan` on it before and after `cfn-boot run`.
AWS::CloudFormation::Init:
  config:
    files:
      /tmp/cfn-boot-hello/greeting.txt:
        content: |
          Hello, {{name}}!
        context: {name: world}
        mode: "000644"
    commands:
      shout:
        command: tr a-z A-Z <greeting.txt >loud.txt
        cwd: /tmp/cfn-boot-hello
    waitFor:
      loud:
        file: /tmp/cfn-boot-hello/loud.txt
        timeout: 5s
