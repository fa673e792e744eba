//! The programs, as their manuals describe them. A flag is listed if it takes a value, has a second name that a rule
//! asks for, or is common enough to be misspelled.

use super::FileSlot::{Flag, LastOperand, Operand, Operands};
use super::ProgramJob::{Interprets, Looks, Other, Plain, RunsCode, StartsServers};
use super::{FlagSyntax, ProgramFacts};

pub const UNKNOWN: ProgramFacts = ProgramFacts {
    names: "",
    flags: "",
    has_all_short_flags: false,
    syntax: FlagSyntax::Unknown,
    last_operand: None,
    verbs: "",
    job: Other,
    installs: &[],
    reads: &[],
    writes: &[],
    stays: &[],
    asks: &[],
    needs_home: &[],
    needs_service: &[],
};
const USUAL: ProgramFacts = ProgramFacts { syntax: FlagSyntax::Clusters, ..UNKNOWN };
const PLAIN: ProgramFacts = ProgramFacts { job: Plain, ..USUAL };
const COMPLETE: ProgramFacts = ProgramFacts { has_all_short_flags: true, ..PLAIN };
const INTERPRETER: ProgramFacts = ProgramFacts { job: Interprets, last_operand: Some(1), ..USUAL };
const DOCKER: ProgramFacts = ProgramFacts { job: StartsServers, needs_service: &[("", "docker")], ..USUAL };
const REMOVE_I: &[(&str, &str)] = &[("-i !-f", "remove -i")];
const EDIT: &str = "write the file with files, cat or sed";

pub const PROGRAMS: &[ProgramFacts] = &[
    // Packages.
    ProgramFacts {
        names: "yum dnf microdnf",
        flags: "-y,--assumeyes --assumeno -q,--quiet -v,--verbose -h -t -C,--cacheonly -b,--best -4 -6 -c,--config= \
            -d,--debuglevel= -e,--errorlevel= -R,--randomwait= -x,--exclude,--excludepkgs= --enablerepo= --disablerepo= \
            --repo,--repoid= --setopt= --releasever= --installroot= --downloaddir,--destdir= --disableexcludes= \
            --disableplugin,--disableplugins= --enableplugin= --advisory,--advisories= --cve= --sec-severity= --color= --repofrompath= \
            --add-repo= --nogpgcheck --security --allowerasing --skip-broken",
        verbs: "install update upgrade remove erase groupinstall localinstall reinstall clean makecache list info search \
            group module config-manager check-update autoremove swap downgrade repolist groups",
        installs: &["install,in,groupinstall,localinstall,reinstall", "group,groups,module install", "swap *"],
        asks: &[
            (
                "install,update,upgrade,remove,erase,groupinstall,localinstall,reinstall,autoremove !-y !--assumeno",
                "add -y",
            ),
            ("group,groups,module install,update,upgrade,remove !-y !--assumeno", "add -y"),
        ],
        ..COMPLETE
    },
    ProgramFacts {
        names: "apt-get apt",
        flags: "-y,--yes,--assume-yes -q,--quiet -s,--simulate,--dry-run -f,--fix-broken -m,--fix-missing -U,--update \
            -o,--option= -c,--config-file= -t,--target-release,--default-release= -a,--host-architecture= \
            --no-install-recommends",
        verbs: "install update upgrade remove purge autoremove dist-upgrade full-upgrade clean autoclean list search \
            reinstall",
        installs: &["install,reinstall"],
        asks: &[(
            "install,upgrade,remove,reinstall,autoremove,purge,dist-upgrade,full-upgrade !-y !-qq !-q=2 !-s !--force-yes",
            "add -y",
        )],
        ..PLAIN
    },
    ProgramFacts {
        names: "zypper",
        flags: "-n,--non-interactive -y,--no-confirm -t,--type= -r,--repo= --from= -R,--root= -c,--config=",
        installs: &["install,in"],
        asks: &[("install,in,update,up,remove,dist-upgrade,dup !-n !-y", "add -n")],
        ..PLAIN
    },
    ProgramFacts {
        names: "rpm",
        flags: "-i,--install -U,--upgrade -F,--freshen -q,--query -e,--erase -v,--verbose -h,--hash -E,--eval= \
            -D,--define= -r,--root= --prefix= --dbpath= --qf,--queryformat=",
        installs: &["-i !-q", "-U"],
        ..PLAIN
    },
    ProgramFacts {
        names: "dpkg",
        flags: "-i,--install -S,--search -s,--status -l,--list -r,--remove --root= --instdir= --admindir=",
        installs: &["-i"],
        ..PLAIN
    },
    ProgramFacts {
        names: "pip python:pip",
        flags: "-U,--upgrade -y,--yes -q,--quiet -I,--ignore-installed -r,--requirement= -c,--constraint= \
            -e,--editable= -t,--target= -i,--index-url= -f,--find-links= --extra-index-url= --trusted-host= --prefix= \
            --root= --proxy= --retries= --timeout= --cache-dir= --log= --cert= --no-binary= --only-binary= --platform= \
            --python= --python-version= --upgrade-strategy= --progress-bar= --root-user-action= --no-cache-dir \
            --break-system-packages",
        verbs: "install uninstall download",
        installs: &["install"],
        reads: &[("install", Flag("-r"))],
        asks: &[("uninstall !-y", "add -y")],
        ..PLAIN
    },
    ProgramFacts {
        names: "easy_install python:easy_install",
        flags: "-U,--upgrade -s,--script-dir= -d,--install-dir= -i,--index-url= -f,--find-links= --prefix=",
        installs: &[""],
        ..PLAIN
    },
    ProgramFacts { names: "uv", installs: &["pip,tool install"], ..UNKNOWN },
    ProgramFacts { names: "pipx", installs: &["install"], ..UNKNOWN },
    ProgramFacts { names: "snap", flags: "--channel= --revision=", installs: &["install"], ..PLAIN },
    ProgramFacts { names: "amazon-linux-extras", installs: &["install"], ..PLAIN },
    ProgramFacts { names: "yum-config-manager", flags: "--add-repo= --setopt=", ..PLAIN },
    ProgramFacts { names: "add-apt-repository apt-add-repository", flags: "-y,--yes -n,--no-update", ..PLAIN },
    ProgramFacts {
        names: "gem",
        flags: "-v,--version= -i,--install-dir= -n,--bindir= -s,--source=",
        installs: &["install"],
        ..PLAIN
    },
    ProgramFacts {
        names: "npm",
        flags: "-g,--global --prefix= --registry= --cache= --loglevel= --omit= -w,--workspace=",
        job: StartsServers,
        installs: &["install,in,i,add"],
        stays: &["start", "run start,dev,serve"],
        ..USUAL
    },
    ProgramFacts { names: "yarn", flags: "--cwd=", stays: &["start", "run start,dev,serve"], ..USUAL },
    // Services.
    ProgramFacts {
        names: "systemctl",
        flags: "-q,--quiet -l,--full -f,--force -t,--type= -p,--property= -s,--signal= -n,--lines= -o,--output= \
            -H,--host= -M,--machine= --state= --root= --job-mode= --now --no-block --no-pager",
        verbs: "start stop restart reload enable disable status daemon-reload daemon-reexec is-active is-enabled mask \
            unmask reenable try-restart reboot preset reload-or-restart",
        ..PLAIN
    },
    ProgramFacts { names: "service", ..PLAIN },
    ProgramFacts { names: "chkconfig", flags: "--level,--levels= --type=", ..PLAIN },
    ProgramFacts { names: "update-rc.d", ..PLAIN },
    ProgramFacts { names: "cloud-init", flags: "-w,--wait", ..USUAL },
    ProgramFacts { names: "crontab", flags: "-u=", asks: &[("-e", "write a file in /etc/cron.d")], ..PLAIN },
    // Downloads and the network.
    ProgramFacts {
        names: "curl",
        flags: "-s,--silent -S,--show-error -f,--fail -L,--location -k,--insecure -I,--head -O,--remote-name \
            -J,--remote-header-name -v,--verbose -G,--get -o,--output= -H,--header= -X,--request= -m,--max-time= \
            -u,--user= -d,--data,--data-raw,--data-binary,--data-ascii,--json= -F,--form= -T,--upload-file= \
            -w,--write-out= -x,--proxy= -A,--user-agent= -b,--cookie= -c,--cookie-jar= -C,--continue-at= \
            -D,--dump-header= -e,--referer= -E,--cert= -K,--config= -r,--range= -U,--proxy-user= -y,--speed-time= \
            -Y,--speed-limit= -z,--time-cond= --data-urlencode= --connect-timeout= --retry= --retry-delay= \
            --retry-max-time= --max-redirs= --output-dir= --cacert= --capath= --key= --noproxy= --proto= --resolve= \
            --limit-rate= --interface= --unix-socket= --aws-sigv4= --stderr= --create-dirs",
        writes: &[("", Flag("-o"))],
        ..PLAIN
    },
    ProgramFacts {
        names: "wget",
        flags: "-q,--quiet -nv,--no-verbose -nc,--no-clobber -nd -nH -np -N,--timestamping -c,--continue \
            -O,--output-document= -o,--output-file= -a,--append-output= -P,--directory-prefix= -t,--tries= \
            -T,--timeout= -w,--wait= -i,--input-file= -e,--execute= -U,--user-agent= -A,--accept= -R,--reject= \
            -l,--level= --header= --method= --post-data= --body-data= --post-file= --user= --password= --waitretry= \
            --progress= --no-check-certificate",
        writes: &[("", Flag("-O"))],
        ..PLAIN
    },
    ProgramFacts {
        names: "aws",
        flags: "--region= --profile= --output= --query= --endpoint-url= --debug --recursive --quiet --dryrun --dry-run \
            --delete --only-show-errors --exact-timestamps --size-only --follow-symlinks --human-readable --summarize \
            --force --force-glacier-transfer --ignore-glacier-warnings --with-decryption --version",
        syntax: FlagSyntax::MostTakeValues,
        writes: &[("s3 cp,mv * *", Operand(3))],
        asks: &[("configure $", "use aws configure set, or an instance profile")],
        ..USUAL
    },
    ProgramFacts { names: "git", flags: "-C= -c= -b,--branch= --depth=", needs_home: &["config --global"], ..USUAL },
    ProgramFacts { names: "nc ncat netcat", flags: "-l,--listen -w,--wait= -i= -p= -q= -s=", stays: &["-l"], ..USUAL },
    ProgramFacts { names: "ping", flags: "-c= -w= -W= -i= -I= -s= -t=", stays: &["!-c !-w"], ..USUAL },
    ProgramFacts {
        names: "ssh-keygen",
        flags: "-t= -b= -f= -N= -P= -C= -m= -R= -F=",
        asks: &[("-t !-N !-P !-A", "add -N '' and -f FILE")],
        ..PLAIN
    },
    // Files.
    ProgramFacts { names: "mkdir", flags: "-p,--parents -v,--verbose -Z -m,--mode=", ..COMPLETE },
    ProgramFacts {
        names: "cp",
        flags: "-a,--archive -b -d -f,--force -i,--interactive -H -l -L -n,--no-clobber -P -p -r,-R,--recursive -s -T \
            -u,--update -v,--verbose -x -Z -S,--suffix= -t,--target-directory=",
        writes: &[("!-t", LastOperand)],
        asks: REMOVE_I,
        ..COMPLETE
    },
    ProgramFacts {
        names: "mv",
        flags: "-b -f,--force -i,--interactive -n,--no-clobber -T -u,--update -v,--verbose -Z -S,--suffix= \
            -t,--target-directory=",
        writes: &[("!-t", LastOperand)],
        asks: REMOVE_I,
        ..COMPLETE
    },
    ProgramFacts {
        names: "ln",
        flags: "-b -d -F -f,--force -i -L -n -P -r,--relative -s,--symbolic -T -v,--verbose -S,--suffix= \
            -t,--target-directory=",
        writes: &[("* * !-t", LastOperand)],
        ..COMPLETE
    },
    ProgramFacts {
        names: "rm",
        flags: "-f,--force -i,--interactive -I -r,-R,--recursive -d,--dir -v,--verbose",
        asks: REMOVE_I,
        ..COMPLETE
    },
    ProgramFacts {
        names: "install",
        flags: "-d,--directory -m,--mode= -o,--owner= -g,--group= -t,--target-directory=",
        writes: &[("!-t !-d", LastOperand)],
        ..PLAIN
    },
    ProgramFacts { names: "touch", flags: "-d,--date= -r,--reference= -t=", writes: &[("", Operands)], ..PLAIN },
    ProgramFacts { names: "tee", flags: "-a,--append", writes: &[("", Operands)], ..PLAIN },
    ProgramFacts {
        names: "chmod",
        flags: "-R,--recursive -v,--verbose -f,--silent -c,--changes --reference=",
        syntax: FlagSyntax::Chmod,
        ..PLAIN
    },
    ProgramFacts {
        names: "chown chgrp",
        flags: "-R,--recursive -v,--verbose -f,--silent -c,--changes -h,--no-dereference -H -L -P --reference= --from=",
        ..COMPLETE
    },
    ProgramFacts {
        names: "tar",
        flags: "-x,--extract,--get -c,--create -t,--list -v,--verbose -z,--gzip,--gunzip -j,--bzip2 -J,--xz -f,--file= \
            -C,--directory= -T,--files-from= -X,--exclude-from= -I,--use-compress-program= --strip-components,--strip= \
            --exclude= --owner= --group= --transform=",
        syntax: FlagSyntax::Tar,
        reads: &[("-x", Flag("-f"))],
        writes: &[("-c", Flag("-f"))],
        ..PLAIN
    },
    // unzip also tries the name with `.zip` after it.
    ProgramFacts { names: "unzip", flags: "-d= -P=", reads: &[("*.zip,*.whl", Operand(0))], ..PLAIN },
    ProgramFacts {
        names: "sed",
        flags: "-i,--in-place? -n,--quiet -E,-r,--regexp-extended -e,--expression= -f,--file=",
        writes: &[("-i * *", LastOperand), ("-i -e * $", LastOperand)],
        ..USUAL
    },
    ProgramFacts { names: "mount", flags: "-a,--all -t,--types= -o,--options= -L,--label= -U,--uuid=", ..PLAIN },
    ProgramFacts {
        names: "tail",
        flags: "-f,-F,--follow -n,--lines= -c,--bytes= -s,--sleep-interval= --pid=",
        job: Looks,
        stays: &["-f !--pid"],
        ..USUAL
    },
    ProgramFacts {
        names: "journalctl",
        flags: "-f,--follow -u,--unit= -n,--lines? -o,--output= -p,--priority= -t,--identifier= -S,--since=",
        job: Looks,
        stays: &["-f"],
        ..USUAL
    },
    ProgramFacts { names: "vi vim nano", asks: &[("!-c !-e !-E !-s !--version !+*", EDIT)], ..USUAL },
    ProgramFacts { names: "visudo", flags: "-c,--check -f,--file=", asks: &[("!-c !-V", EDIT)], ..USUAL },
    // Accounts.
    ProgramFacts {
        names: "useradd",
        flags: "-D -h -l -m,--create-home -M,--no-create-home -N,--no-user-group -o -r,--system -U,--user-group -F \
            -b,--base-dir= -c,--comment= -d,--home-dir,--home= -e,--expiredate= -f,--inactive= -g,--gid= -G,--groups= \
            -k,--skel= -K,--key= -p,--password= -R,--root= -P,--prefix= -s,--shell= -u,--uid= -Z=",
        ..COMPLETE
    },
    // On Red Hat's systems this is useradd. Only Debian's has the flags that start with `--disabled`.
    ProgramFacts {
        names: "adduser",
        flags: "-r,--system --gecos= -c,--comment= -d,--home,--home-dir= -g,--gid= -G,--groups= -s,--shell= -u,--uid= \
            -p,--password= -k= -e= --ingroup= --disabled-password,--disabled-login",
        asks: &[
            ("--gecos !--disabled-password !--system", "add --disabled-password"),
            ("--disabled-password !--gecos !--comment !--system", "add --gecos ''"),
        ],
        ..PLAIN
    },
    ProgramFacts {
        names: "usermod",
        flags: "-a,--append -h -L,--lock -m,--move-home -o -U,--unlock -r -b -c,--comment= -d,--home= -e,--expiredate= \
            -f,--inactive= -g,--gid= -G,--groups= -l,--login= -p,--password= -R,--root= -P,--prefix= -s,--shell= \
            -u,--uid= -v= -V= -w= -W= -Z=",
        ..COMPLETE
    },
    ProgramFacts {
        names: "groupadd",
        flags: "-f,--force -h -o -r,--system -g,--gid= -K,--key= -p,--password= -R,--root= -P,--prefix= -U,--users=",
        ..COMPLETE
    },
    ProgramFacts { names: "addgroup", flags: "--gid=", ..PLAIN },
    ProgramFacts { names: "su", flags: "-c,--command= -s,--shell= -g,--group= -l,--login", ..USUAL },
    ProgramFacts {
        names: "passwd",
        flags: "-d,--delete -l,--lock -u,--unlock -e,--expire -S,--status -x,--maxdays= -n= -w= -i=",
        asks: &[("!-d !-l !-u !-e !-S !-x !-n !-w !-i !--stdin", "use chpasswd")],
        ..USUAL
    },
    // Interpreters, and what else runs code.
    ProgramFacts { names: "sh bash dash", flags: "-o= -O= -l,--login --rcfile=", ..INTERPRETER },
    ProgramFacts { names: "source .", ..INTERPRETER },
    ProgramFacts {
        names: "python",
        flags: "-m= -c= -W= -X=",
        stays: &["-m=http.server,SimpleHTTPServer,uvicorn", "server.py,app.py", "* runserver"],
        ..INTERPRETER
    },
    ProgramFacts { names: "perl ruby", flags: "-e= -E= -I= -i? -M? -r=", ..INTERPRETER },
    ProgramFacts {
        names: "node nodejs",
        flags: "-e,--eval= -p,--print= -r,--require=",
        stays: &["server.js,app.js,index.js"],
        ..INTERPRETER
    },
    ProgramFacts { names: "php", flags: "-r= -d= -c= -S= -t=", stays: &["-S", "* serve"], ..INTERPRETER },
    ProgramFacts {
        names: "java",
        flags: "-jar= -cp,-classpath,--class-path=",
        syntax: FlagSyntax::Words,
        reads: &[("", Flag("-jar"))],
        stays: &["-jar=*.war,*server*,*SNAPSHOT*,app.jar"],
        ..USUAL
    },
    ProgramFacts {
        names: "eval make ansible-playbook ansible-pull chef-client chef-solo cinc-client puppet salt-call",
        job: RunsCode,
        ..UNKNOWN
    },
    ProgramFacts { names: "dotnet", needs_home: &["build,restore,publish,run,new,tool,test"], ..UNKNOWN },
    ProgramFacts { names: "composer composer.phar", needs_home: &["install,update,require,create-project"], ..UNKNOWN },
    ProgramFacts { names: "go", needs_home: &["build,install,run"], ..UNKNOWN },
    // Containers and servers.
    ProgramFacts {
        names: "docker podman",
        flags: "-H,--host= --config= --context= --log-level=",
        needs_service: &[("pull,build,load,ps,info,swarm,network,volume !-H", "docker")],
        ..DOCKER
    },
    ProgramFacts {
        names: "docker:run docker:exec",
        flags: "-d,--detach -i,--interactive -t,--tty -P,--publish-all --rm --init --privileged --read-only -q,--quiet \
            --oom-kill-disable --sig-proxy -p,--publish= -e,--env= -v,--volume= -u,--user= -w,--workdir= -l,--label= \
            -m,--memory= -h,--hostname= -a,--attach= -c,--cpu-shares=",
        syntax: FlagSyntax::MostTakeValues,
        last_operand: Some(2),
        stays: &["run -p !-d", "run --restart !--restart=no,on-failure* !-d"],
        asks: &[("-i -t !-d", "remove -it")],
        ..DOCKER
    },
    ProgramFacts { names: "docker:logs", flags: "-f,--follow -n,--tail= --since=", stays: &["-f"], ..DOCKER },
    ProgramFacts {
        names: "docker-compose docker:compose",
        flags: "-d,--detach,--wait --abort-on-container-exit --exit-code-from= -f,--file= -p,--project-name= \
            --env-file= --profile= --project-directory=",
        stays: &[
            "up !-d !--abort-on-container-exit !--exit-code-from !--no-start",
            "compose up !-d !--abort-on-container-exit !--exit-code-from !--no-start",
        ],
        needs_service: &[],
        ..DOCKER
    },
    ProgramFacts {
        names: "mysql mysqladmin mariadb",
        flags: "-p,--password? -u,--user= -h,--host= -P,--port= -e,--execute= -D,--database= -S,--socket= -V,--version",
        asks: &[("-p !-p=*", "join the password to -p, with no space")],
        needs_service: &[("!-h !-V", "mysql")],
        ..USUAL
    },
    ProgramFacts {
        names: "mysql_secure_installation",
        asks: &[("!-D !--use-default", "run its SQL statements with mysql -e")],
        needs_service: &[("!-h !--host", "mysql")],
        ..USUAL
    },
    ProgramFacts {
        names: "mysqld mariadbd",
        flags: "-D,--daemonize --initialize,--initialize-insecure,--bootstrap",
        stays: &["!-D !--initialize"],
        ..USUAL
    },
    ProgramFacts {
        names: "gunicorn uvicorn dockerd redis-server mysqld_safe jupyter-lab jupyter-notebook",
        stays: &["!-D !-d !--daemon !--daemonize !--detach !--generate-config !*.conf"],
        ..UNKNOWN
    },
    ProgramFacts { names: "jupyter", stays: &["lab,notebook !--generate-config !build,password"], ..UNKNOWN },
    ProgramFacts {
        names: "watch prometheus node_exporter grafana-server oauth2-proxy http-server",
        stays: &[""],
        ..UNKNOWN
    },
    ProgramFacts {
        names: "amazon-ssm-agent start-amazon-cloudwatch-agent jenkins",
        stays: &["$ !-register"],
        ..UNKNOWN
    },
    ProgramFacts { names: "sshd", stays: &["-D"], ..USUAL },
    ProgramFacts { names: "catalina.sh streamlit", stays: &["run"], ..UNKNOWN },
    ProgramFacts { names: "flask", flags: "-A,--app=", stays: &["run"], ..USUAL },
    ProgramFacts { names: "rails", flags: "-d,--daemon", stays: &["s,server !-d"], ..USUAL },
    ProgramFacts { names: "nginx", flags: "-g= -c= -s=", job: StartsServers, stays: &["-g=*daemon*off*"], ..USUAL },
    ProgramFacts {
        names: "httpd apachectl apache2ctl",
        flags: "-D= -k= -f=",
        job: StartsServers,
        stays: &["-D=FOREGROUND"],
        ..USUAL
    },
    ProgramFacts { names: "pm2 screen systemd-run supervisorctl", job: StartsServers, ..UNKNOWN },
    ProgramFacts {
        names: "amazon-cloudwatch-agent-ctl",
        flags: "-a= -m= -c= -l= -o=",
        reads: &[("-c", Flag("-c"))],
        ..USUAL
    },
    // The shell's own commands, and others that change nothing.
    ProgramFacts { names: "sleep", job: Looks, stays: &["infinity,inf"], ..UNKNOWN },
    ProgramFacts {
        names: "read",
        flags: "-p= -t= -d= -n= -u= -a=",
        asks: &[("-p", "take the value from a parameter")],
        ..USUAL
    },
    ProgramFacts {
        names: "echo printf cat ls test [ grep set export exit true false : logger date trap id which command stat head \
            local return",
        job: Looks,
        ..UNKNOWN
    },
];
