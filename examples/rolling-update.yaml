# Before you deploy this template, replace the zeros in its user data with the checksums of your release:
#   examples/with-release examples/rolling-update.yaml target/dist >my-template.yaml
Description: An Auto Scaling group that replaces its instances one by one, and rolls back if one fails to boot

Parameters:
  ReleaseBucket:
    Type: String
    Description: The bucket that has the release's tarballs under cfn-boot/
  ImageId:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
  Release:
    Type: String
    Default: "1"

Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: download-cfn-boot
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${ReleaseBucket}/cfn-boot/*

  Profile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref Role]

  Template:
    Type: AWS::EC2::LaunchTemplate
    Metadata:
      AWS::CloudFormation::Init:
        config:
          packages:
            yum: {nginx: []}
          files:
            /usr/share/nginx/html/release:
              content: !Ref Release
          services:
            systemd:
              nginx: {enabled: true, ensureRunning: true}
          waitFor:
            release: {url: "http://localhost/release", contains: !Ref Release, timeout: 1m}
    Properties:
      LaunchTemplateData:
        ImageId: !Ref ImageId
        InstanceType: t3.micro
        IamInstanceProfile: {Arn: !GetAtt Profile.Arn}
        UserData:
          # A change to metadata alone does not replace instances, so the release is named here too.
          Fn::Base64: !Sub |
            #!/bin/sh
            # release ${Release}
            # BEGIN cfn-boot install 767b5bf9
            (
            b(){ set +aeux -f;O= k= z= stack= resource= E= f=/dev/console C=180;trap 'h interrupted' HUP INT TERM;}
            h(){ trap - EXIT;rm -rf $O;d=$(echo "cannot install cfn-boot: $1"|sed 's|//[^/]*@|//|') C=180;v "$d" '  step: install cfn-boot\n  exit code: 1';for J in $K;do x $J||v "FAILURE was not signalled ($J)";done;exit 1;}
            v(){ L=$(echo "error: $1";echo "$z"|tail -n20|sed -n 's/./  |\ &/p';printf %b "$2");echo "$L"|sed 's/^/cfn-boot: /'>>$f;echo "$L" >&2;}
            x(){ j=$(($(date +%s)+$C)) v=61;until z=$("$@" 2>&1);do case $?:$z in [67]:*|28:*)v=$(($v-1));;23:*|*' 404'*)v=0;;*)v=$(($v-7));;esac;[ $v -gt 0 ]&&[ $(date +%s) -lt $j ]&&sleep 4||return;done;}
            w(){ l=$1;shift;printf '%s "%s"\n' "$@"|curl -gsS --connect-timeout 9 -y20 -m300 -K- "$l";}
            a(){ F=$(w "$@" -D -)||return;echo "$F"|grep ^HTTP/|tail -n1|grep -q ' 200'&&echo "$F"&&return;echo "$F"|cat - $k 2>&1|grep -aioE '^HTTP/.*|bucket-region.*|[<"](Code|Message|Region)[>"][^<}]*'|sed 's/>/: /;s/[<\r]//';false;}
            k(){ echo $1|sed 's|/$||';}
            s(){ q=$(k $AWS_EC2_METADATA_SERVICE_ENDPOINT) w=X-aws-ec2-metadata-token;[ $q ]||q='169.254.169.254 [fd00:ec2::254]';for p in $q;do M=$(w -fm2 noproxy \* -X PUT -H $w-ttl-seconds:60 url $p/latest/api/token);w -fm2 noproxy \* -H $w:$M url $p/latest/$1 2>/dev/null&&return;done;echo IMDS did not give $1 >&2;false;}
            j(){ echo $2|sed -n "s/.*[\"<]$1[\">][ :\"]*\([^\"<]*\).*/\1/p";}
            r(){ s=dynamic/instance-identity;g=$(s $s/document)||return;r=$(j instanceId "$g") E=$(k $E $(j region "$g"));}
            f(){ h=amazonaws.com;case $E in cn-*)h=$h.cn;;*-iso*|eusc-*)h=$(s meta-data/services/domain);;esac;k $(eval echo \$AWS_ENDPOINT_URL_$2) $AWS_ENDPOINT_URL https://$1.$E.$h;}
            o(){ printf %s "$1"|od -An -vtx1;}
            c(){ for n in $(echo $1|sed 's/\w\w/ 0x&/g');do n=$((n^$2));printf \\$((n/64))$((n/8%8))$((n%8));done;}
            g(){ for n in $(o "$1");do case $n in 2[de]|3[0-9]|[46][!0]|[57][0-9a]|5f|7e) c $n 0;;*)printf %%%02X 0x$n;;esac;done;}
            y(){ sha256sum|cut -c-64;}
            p(){ t=$(printf %-128s $t|tr ' ' 0);t=$({ c $t 92; c $({ c $t 54;printf %s "$1";}|y) 0;}|y);}
            z(){ u=meta-data/iam/security-credentials/;G=$(s $u)&&u=$(s $u$G)||return;N=$(f $1 $2)$3 y=$(date -u +%Y%m%dT%H%M%SZ) i=$(:|y);I=$(echo $y|cut -c-8)/$E/$1/aws4_request;o="host:$(echo $N|cut -d/ -f3) x-amz-content-sha256:$i x-amz-date:$y x-amz-security-token:$(j Token "$u")";x=$(echo $o|sed 's/:[^ ]*//g;y/ /;/');c=$(printf '%s\n' GET $3 "$4" $o '' $x);t=$(o AWS4$(j SecretAccessKey "$u")|tr -d ' \n');for A in $(echo $I|tr / ' ');do p $A;done;H=AWS4-HMAC-SHA256;p "$(printf '%s\n' $H $y $I $(printf '%s\n%s' "$c" $i|y))";a $5 url $N?$4 $(printf ' -H %s' $o) -H "Authorization:$H Credential=$(j AccessKeyId "$u")/$I,SignedHeaders=$x,Signature=$t";}
            l(){ r||return;B=$(g "$from/$1"|sed -E 's|(%2F)+|/|g;s|s3%3A||');for _ in 1 2;do a=$(z s3 S3 $B '' -o$k)&&return;e=$? E=$(k $(echo "$a"|sed -nE 's/.*region: ([a-z0-9-]+)$/\1/Ip'));[ $E ]||break;done;echo "$a";return $e;}
            signal_stack(){ r&&D=$(s $s/signature)||return;D=$(printf %s "$g"|base64 -w0):$(echo $D|tr -d ' \r');a=$(a -m20 -H "Authorization:CFN_V1 $D" url "$(f cloudformation CLOUDFORMATION)/?Action=$(i)&Version=2010-05-15&ContentType=JSON");u;}
            i(){ echo "SignalResource&LogicalResourceId=$resource&StackName=$(g "$stack")&Status=FAILURE&UniqueId=$r";}
            u(){ e=$?;echo "$a";case $a in *'state and cannot be'*|*'already exists'*);;*)return $e;;esac;}
            q(){ set /etc/systemd/system/ecs.service.d systemctl;$2 cat ecs||return 0;mkdir -p $1;printf '[Unit]\nConditionPathExists=/run/cfn-boot/ecs-may-start\n' >$1/cfn-boot-hold.conf&&$2 daemon-reload||$2 stop ecs;}
            m(){ sha256sum "$1" 2>&1|grep -q ^$2;}
            e(){ [ $O ]||O=$(mktemp -d /usr/local/cfn-boot.XXXXXX||mktemp -d)||h 'no temporary directory; check the free disk space';k=$O/file;x $m $1&&z=&&return;case $z in *' 404'*)d='upload it';;*' 403'*)d='upload it, and allow s3:GetObject';;*)d='check the route, role and free disk space';;esac;h "$from/$1 cannot be downloaded; $d";}
            B(){ e $1;m $k $2||h "$from/$1 does not have the expected checksum; upload it again";}
            A(){ B $1 $2;z=$(tar -xzf $k -C $O bin/cfn-boot 2>&1)||h "$1 cannot be unpacked; check the free disk space";b=$O/bin/cfn-boot;}
            d(){ z=$("$1" --version 2>&1);case $z in 'cfn-boot '*);;*)h "it does not run on this $(uname -m) machine; $2";;esac;}
            t(){ d "$b" 'check for noexec';z=$("$b" install "$@" 2>&1)||h "cfn-boot install exited with $?";echo "$z";rm -rf $O;}
            install_release(){ m /usr/bin/cfn-boot $3&&return;b=$(command -v cfn-boot);m "$b" $3||A $1 $2;t;}
            b
            from='s3://${ReleaseBucket}/cfn-boot'
            m=l K='q signal_stack' stack='${AWS::StackName}' resource=Group
            case $(uname -m) in
            aarch64) install_release cfn-boot-0.1.0-aarch64.tar.gz 0000000000000000000000000000000000000000000000000000000000000000 00000000000000000000000000000000;;
            x86_64) install_release cfn-boot-0.1.0-x86_64.tar.gz 0000000000000000000000000000000000000000000000000000000000000000 00000000000000000000000000000000;;
            *) h "no tarball for $(uname -m)"
            esac
            ) || exit 1
            # END cfn-boot install
            /usr/bin/cfn-boot run --stack '${AWS::StackName}' --resource Template --signal-resource Group --timeout 8m

  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    CreationPolicy:
      ResourceSignal: {Count: 2, Timeout: PT10M}
    UpdatePolicy:
      AutoScalingRollingUpdate:
        MinInstancesInService: 2
        MaxBatchSize: 1
        PauseTime: PT10M
        WaitOnResourceSignals: true
    Properties:
      MinSize: "2"
      MaxSize: "4"
      VPCZoneIdentifier: !Ref Subnets
      LaunchTemplate:
        LaunchTemplateId: !Ref Template
        Version: !GetAtt Template.LatestVersionNumber
