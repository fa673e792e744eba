# Before you deploy this template, replace the zeros in its user data with the checksums of your release:
#   examples/with-release examples/batch.yaml target/dist >my-template.yaml
Description: A launch template for AWS Batch, whose instances take no job unless every step has succeeded

Parameters:
  ReleaseBucket:
    Type: String
    Description: The bucket that has the release's tarballs under cfn-boot/. The instance's role needs s3:GetObject
  ReferenceData:
    Type: String
    Description: s3://BUCKET/KEY of an archive that the jobs need. The instance's role needs s3:GetObject
    Default: s3://amzn-s3-demo-bucket/reference.tar.zst

Resources:
  Template:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        UserData:
          # Batch has nobody to signal. If the install or a step fails, the ECS agent is kept from starting.
          Fn::Base64: !Sub |
            MIME-Version: 1.0
            Content-Type: multipart/mixed; boundary="PART"

            --PART
            Content-Type: text/x-shellscript

            #!/bin/sh
            # BEGIN cfn-boot install ed04f75b
            (
            b(){ set +aeux -f;M= k= y= stack= resource= C= f=/dev/console B=180;trap 'h interrupted' HUP INT TERM;}
            h(){ trap - EXIT;rm -rf $M;d=$(echo "cannot install cfn-boot: $1"|sed 's|//[^/]*@|//|') B=180;t "$d" '  step: install cfn-boot\n  exit code: 1';for H in $I;do v $H||t "FAILURE was not signalled ($H)";done;exit 1;}
            t(){ J=$(echo "error: $1";echo "$y"|tail -n20|sed -n 's/./  |\ &/p';printf %b "$2");echo "$J"|sed 's/^/cfn-boot: /'>>$f;echo "$J" >&2;}
            v(){ j=$(($(date +%s)+$B)) u=61;until y=$("$@" 2>&1);do case $?:$y in [67]:*|28:*)u=$(($u-1));;23:*|*' 404'*)u=0;;*)u=$(($u-7));;esac;[ $u -gt 0 ]&&[ $(date +%s) -lt $j ]&&sleep 4||return;done;}
            u(){ l=$1;shift;printf '%s "%s"\n' "$@"|curl -gsS --connect-timeout 9 -y20 -m300 -K- "$l";}
            a(){ D=$(u "$@" -D -)||return;echo "$D"|grep ^HTTP/|tail -n1|grep -q ' 200'&&echo "$D"&&return;echo "$D"|cat - $k 2>&1|grep -aioE '^HTTP/.*|bucket-region.*|[<"](Code|Message|Region)[>"][^<}]*'|sed 's/>/: /;s/[<\r]//';false;}
            j(){ echo $1|sed 's|/$||';}
            r(){ q=$(j $AWS_EC2_METADATA_SERVICE_ENDPOINT) v=X-aws-ec2-metadata-token;[ $q ]||q='169.254.169.254 [fd00:ec2::254]';for p in $q;do K=$(u -fm2 noproxy \* -X PUT -H $v-ttl-seconds:60 url $p/latest/api/token);u -fm2 noproxy \* -H $v:$K url $p/latest/$1 2>/dev/null&&return;done;echo IMDS did not give $1 >&2;false;}
            i(){ echo $2|sed -n "s/.*[\"<]$1[\">][ :\"]*\([^\"<]*\).*/\1/p";}
            q(){ r=dynamic/instance-identity;g=$(r $r/document)||return;id=$(i instanceId "$g") C=$(j $C $(i region "$g"));}
            f(){ h=amazonaws.com;case $C in cn-*)h=$h.cn;;*-iso*|eusc-*)h=$(r meta-data/services/domain);;esac;j $(eval echo \$AWS_ENDPOINT_URL_$2) $AWS_ENDPOINT_URL https://$1.$C.$h;}
            m(){ printf %s "$1"|od -An -vtx1;}
            c(){ for n in $(echo $1|sed 's/\w\w/ 0x&/g');do n=$((n^$2));printf \\$((n/64))$((n/8%8))$((n%8));done;}
            g(){ for n in $(m "$1");do case $n in 2[de]|3[0-9]|[46][!0]|[57][0-9a]|5f|7e) c $n 0;;*)printf %%%02X 0x$n;;esac;done;}
            w(){ sha256sum|cut -c-64;}
            o(){ s=$(printf %-128s $s|tr ' ' 0);s=$({ c $s 92; c $({ c $s 54;printf %s "$1";}|w) 0;}|w);}
            x(){ t=meta-data/iam/security-credentials/;E=$(r $t)&&t=$(r $t$E)||return;L=$(f $1 $2)$3 x=$(date -u +%Y%m%dT%H%M%SZ) i=$(:|w);G=$(echo $x|cut -c-8)/$C/$1/aws4_request;o="host:$(echo $L|cut -d/ -f3) x-amz-content-sha256:$i x-amz-date:$x x-amz-security-token:$(i Token "$t")";w=$(echo $o|sed 's/:[^ ]*//g;y/ /;/');c=$(printf '%s\n' GET $3 "$4" $o '' $w);s=$(m AWS4$(i SecretAccessKey "$t")|tr -d ' \n');for z in $(echo $G|tr / ' ');do o $z;done;F=AWS4-HMAC-SHA256;o "$(printf '%s\n' $F $x $G $(printf '%s\n%s' "$c" $i|w))";a $5 url $L?$4 $(printf ' -H %s' $o) -H "Authorization:$F Credential=$(i AccessKeyId "$t")/$G,SignedHeaders=$w,Signature=$s";}
            k(){ q||return;A=$(g "$from/$1"|sed -E 's|(%2F)+|/|g;s|s3%3A||');for _ in 1 2;do a=$(x s3 S3 $A '' -o$k)&&return;e=$? C=$(j $(echo "$a"|sed -nE 's/.*region: ([a-z0-9-]+)$/\1/Ip'));[ $C ]||break;done;echo "$a";return $e;}
            p(){ set /etc/systemd/system/ecs.service.d systemctl;$2 cat ecs||return 0;mkdir -p $1;printf '[Unit]\nConditionPathExists=/run/cfn-boot/ecs-may-start\n' >$1/cfn-boot-hold.conf&&$2 daemon-reload||$2 stop ecs;}
            l(){ sha256sum "$1" 2>&1|grep -q ^$2;}
            e(){ [ $M ]||M=$(mktemp -d /usr/local/cfn-boot.XXXXXX||mktemp -d)||h 'no temporary directory; check the free disk space';k=$M/file;v $m $1&&y=&&return;case $y in *' 404'*)d='upload it';;*' 403'*)d='upload it, and allow s3:GetObject';;*)d='check the route, role and free disk space';;esac;h "$from/$1 cannot be downloaded; $d";}
            z(){ e $1;l $k $2||h "$from/$1 does not have the expected checksum; upload it again";}
            y(){ z $1 $2;y=$(tar -xzf $k -C $M bin/cfn-boot 2>&1)||h "$1 cannot be unpacked; check the free disk space";b=$M/bin/cfn-boot;}
            d(){ y=$("$1" --version 2>&1);case $y in 'cfn-boot '*);;*)h "it does not run on this $(uname -m) machine; $2";;esac;}
            s(){ d "$b" 'check for noexec';y=$("$b" install "$@" 2>&1)||h "cfn-boot install exited with $?";echo "$y";rm -rf $M;}
            install_release(){ l /usr/bin/cfn-boot $3&&return;b=$(command -v cfn-boot);l "$b" $3||y $1 $2;s;}
            b
            from='s3://${ReleaseBucket}/cfn-boot'
            m=k I=p
            case $(uname -m) in
            aarch64) install_release cfn-boot-0.1.0-aarch64.tar.gz 0000000000000000000000000000000000000000000000000000000000000000 00000000000000000000000000000000;;
            x86_64) install_release cfn-boot-0.1.0-x86_64.tar.gz 0000000000000000000000000000000000000000000000000000000000000000 00000000000000000000000000000000;;
            *) h "no tarball for $(uname -m)"
            esac
            ) || exit 1
            # END cfn-boot install
            /usr/bin/cfn-boot run --user-data --no-signal --timeout 10m

            --PART
            Content-Type: text/x-cfn-init

            AWS::CloudFormation::Init:
              config:
                sources:
                  /opt/reference: ${ReferenceData}

            --PART--

Outputs:
  LaunchTemplateId:
    Description: For the LaunchTemplate of a compute environment
    Value: !Ref Template
