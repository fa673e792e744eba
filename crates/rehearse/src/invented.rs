//! Values for what is resolved at deploy time, each in the shape of its type. Host names and addresses that the
//! template does not give are reserved ones, which reach nobody.

use sha2::{Digest, Sha256};

use super::constraints::Constraints;
use super::waiting::handle_url;
use cfn_boot_analysis::read::{HANDLE, is_of_type};
use cfn_boot_runtime::fetch::hex;
use cfn_boot_template::{Document, Inputs, JsonStyle, Node, UNKNOWN_MARK, partition_of};

/// The words that a name or a type can have, and the shape that they stand for.
const SHAPES: &[(&str, &str)] = &[
    ("name,ssm parameter,log group,table,cluster,function,instance profile,auto scaling group", "{name}"),
    ("iam role", "{id}"),
    ("bucket,bucket name", "{bucket}"),
    ("port", "{port}"),
    ("count,size,capacity,timeout,version", "1"),
    ("region", "{region}"),
    ("account,account id", "{account}"),
    ("az,availability zone,availability zone name", "{region}{zone}"),
    ("instance type", "t3.micro"),
    ("mail,email,email address", "{name}@rehearsal.invalid"),
    ("host,hostname,host name,address,endpoint,dns,dns name,domain,domain name,record set", "{host}"),
    ("eks cluster endpoint", "https://{name}.rehearsal.invalid"),
    ("path,dir,directory,mount point", "/mnt/{name}"),
    // "rehearsal" in base64
    ("certificate authority data", "cmVoZWFyc2Fs"),
    ("url,uri", "https://{name}.rehearsal.invalid"),
    ("repository uri", "{account}.dkr.ecr.{region}.rehearsal.invalid/{name}"),
    ("sqs queue,queue url", "https://sqs.{region}.{suffix}/{account}/{name}"),
    ("ip,ip address,ec2 eip", "192.0.2.{byte}"),
    ("cidr,cidr block", "10.{byte}.0.0/16"),
    ("ipv6,ipv6 address", "2001:db8::{byte}"),
    ("ipv6 cidr,ipv6 cidr block", "2001:db8:{byte}::/56"),
    ("arn,listener,ecs service,task definition,certificate", "arn:{partition}:{service}:{region}:{account}:{name}"),
    (
        "v2 load balancer,load balancer arn",
        "arn:{partition}:elasticloadbalancing:{region}:{account}:loadbalancer/app/{name}/{short}{short}",
    ),
    (
        "target group,target group arn",
        "arn:{partition}:elasticloadbalancing:{region}:{account}:targetgroup/{name}/{short}{short}",
    ),
    ("state machine,state machine arn", "arn:{partition}:states:{region}:{account}:stateMachine:{name}"),
    ("key arn", "arn:{partition}:kms:{region}:{account}:key/{short}-0000-4000-8000-000000000000"),
    ("file system arn", "arn:{partition}:elasticfilesystem:{region}:{account}:file-system/fs-{hex}"),
    ("table arn", "arn:{partition}:dynamodb:{region}:{account}:table/{name}"),
    ("function arn", "arn:{partition}:lambda:{region}:{account}:function:{name}"),
    ("bucket arn", "arn:{partition}:s3:::{bucket}"),
    ("role arn", "arn:{partition}:iam::{account}:role/{id}"),
    ("managed policy,policy arn", "arn:{partition}:iam::{account}:policy/{name}"),
    ("sns topic,topic arn", "arn:{partition}:sns:{region}:{account}:{name}"),
    ("queue arn", "arn:{partition}:sqs:{region}:{account}:{name}"),
    ("log group arn", "arn:{partition}:logs:{region}:{account}:log-group:{name}:*"),
    (
        "manager secret,secret arn,secret target attachment",
        "arn:{partition}:secretsmanager:{region}:{account}:secret:{name}-AbCdEf",
    ),
    ("kms key,key id,uuid", "{short}-0000-4000-8000-000000000000"),
    ("hosted zone,zone id", "Z{upper}"),
    ("access key", "AKIA{upper}"),
    ("ec2 instance,instance id", "i-{hex}"),
    ("ami,image id", "ami-{hex}"),
    ("vpc", "vpc-{hex}"),
    ("vpc endpoint", "vpce-{hex}"),
    ("subnet", "subnet-{hex}"),
    ("security group,sg", "sg-{hex}"),
    ("volume", "vol-{hex}"),
    ("snapshot", "snap-{hex}"),
    ("network interface,eni", "eni-{hex}"),
    ("allocation id", "eipalloc-{hex}"),
    ("route table", "rtb-{hex}"),
    ("internet gateway", "igw-{hex}"),
    ("nat gateway", "nat-{hex}"),
    ("launch template", "lt-{hex}"),
    ("file system,efs", "fs-{hex}"),
    ("access point", "fsap-{hex}"),
    ("mount target", "fsmt-{hex}"),
];
const MOUNT_SHAPES: [(&str, &str); 5] = [
    ("volume", "vol-{hex}"),
    ("efs", "fs-{hex}"),
    ("accessPoint", "fsap-{hex}"),
    ("format", "xfs"),
    ("options", "defaults"),
];
/// The shape of any other value. It is long enough that masking it, as a `NoEcho` value, hides nothing else.
const PLAIN: &str = "{name}-{short}";
const PORTS: [(&str, u16); 9] = [
    ("docdb", 27017),
    ("neptune", 8182),
    ("postgres", 5432),
    ("oracle", 1521),
    ("sqlserver", 1433),
    ("memcached", 11211),
    ("cache", 6379),
    ("redshift", 5439),
    ("rds", 3306),
];
/// What stands before the name of a role that only chooses the instance's credentials, without quotes and separators.
const ROLE_KEYS: [&str; 2] = ["roleName", "--role"];
const LIST_LENGTH: usize = 3;
/// How often values are added. One can decide a condition, or complete an export's name, and so lead to further ones.
const MOST_ROUNDS: usize = 8;

/// Adds what the boots of a template need to `inputs`, which have the pseudo parameters, and returns it. A parameter
/// keeps the value that it has in `earlier`, which is of the template's old version.
pub fn add_to(inputs: &mut Inputs, root: &Node, earlier: &Inputs) -> Inputs {
    // These are not invented, since the stand-in answers at them.
    let resources = root.get("Resources").map(Node::entries).unwrap_or_default();
    for handle in resources.iter().filter(|it| is_of_type(it, HANDLE)) {
        inputs.entry(handle.key.to_string()).or_insert_with(|| handle_url(&handle.key));
    }
    let mut invented = Inputs::new();
    for _ in 0..MOST_ROUNDS {
        // A template that cannot be read is reported when it is loaded.
        let Ok(document) = Document::new(root.clone(), inputs.clone()) else { break };
        let needed = document.values_needed(&read_by_boots(&document));
        if needed.is_empty() {
            break;
        }
        for (name, separator) in needed {
            let value = Wanted { document: &document, name: &name }.value(separator.as_deref(), earlier.get(&name));
            inputs.insert(name.clone(), value.clone());
            invented.insert(name, value);
        }
    }
    let roles = resources.iter().filter(|it| is_of_type(it, "AWS::IAM::Role"));
    for role in roles.filter(|it| invented.contains_key(&*it.key)).collect::<Vec<_>>() {
        if only_chooses_credentials(&role.key, root, inputs) {
            invented.remove(&*role.key);
        }
    }
    invented
}

/// Whether a role's name is used only to ask IMDS for credentials. The stand-in gives those under any name, so such a
/// name does not count as invented.
fn only_chooses_credentials(role: &str, root: &Node, inputs: &Inputs) -> bool {
    const MARK: &str = "the-name-of-the-role";
    let mut marked = inputs.clone();
    marked.insert(role.to_owned(), MARK.to_owned());
    let Ok(document) = Document::new(root.clone(), marked) else { return false };
    let metadata = document.resources().iter().filter_map(|it| document.value(it.node.get("Metadata")?));
    let mut text: String = metadata.map(|metadata| metadata.to_json(JsonStyle::Compact)).collect();
    text.extend(document.user_data().iter().map(|user_data| user_data.script()));
    let mut before_uses =
        text.match_indices(MARK).map(|(at, _)| text[..at].trim_end_matches([' ', '=', ':', '"', '\'', '\\']));
    text.contains(MARK) && before_uses.all(|before| ROLE_KEYS.iter().any(|key| before.ends_with(key)))
}

fn read_by_boots(document: &Document) -> Vec<&Node> {
    if !document.is_template() {
        return vec![&document.root];
    }
    let resources = document.resources().iter().filter(|resource| !document.is_left_out(resource));
    let parts = resources.flat_map(|resource| {
        let user_data = resource.node.get("Properties").and_then(|properties| properties.find("UserData"));
        [resource.node.get("Metadata"), user_data.map(|entry| &entry.node)]
    });
    parts.flatten().collect()
}

/// A parameter, a resource, an attribute, an export, or a function such as `Fn::GetAZs`.
struct Wanted<'a> {
    document: &'a Document,
    name: &'a str,
}

impl Wanted<'_> {
    /// `separator` is the one at which the template splits it.
    fn value(&self, separator: Option<&str>, earlier: Option<&String>) -> String {
        let declaration = self.document.parameter(self.name);
        let is_list = declaration.and_then(|it| it.get_text("Type")).is_some_and(|kind| kind.contains("List"));
        let item = |index| match declaration {
            Some(declaration) => self.parameter(declaration, index, earlier),
            None => self.shaped(index),
        };
        let first = item(0);
        match separator.or(is_list.then_some(",")).filter(|separator| !first.contains(separator)) {
            Some(separator) => {
                let list = Vec::from_iter((0..LIST_LENGTH).map(item)).join(separator);
                if is_list || declaration.is_none_or(|it| Constraints::of(it).allow(&list)) { list } else { first }
            }
            None => first,
        }
    }

    /// The first of several candidates that the declaration allows.
    fn parameter(&self, declaration: &Node, index: usize, earlier: Option<&String>) -> String {
        let (rules, shaped) = (Constraints::of(declaration), self.shaped(index));
        let numbers = ["MinValue", "MaxValue"].map(|key| declaration.get_text(key)).into_iter().flatten();
        let plain: String = shaped.chars().filter(char::is_ascii_alphanumeric).collect();
        let (least, most) = rules.lengths;
        let sized = plain.chars().cycle().take(plain.len().max(least).min(most)).collect();
        let mut candidates = (earlier.into_iter().cloned())
            .chain(self.keys_in_mapping())
            .chain([shaped.clone(), sized])
            .chain(rules.values.iter().copied().chain(["1"]).chain(numbers).map(str::to_owned))
            .chain(rules.samples());
        let allowed = candidates.find(|value| rules.allow(value));
        allowed.or_else(|| rules.values.first().map(|&value| value.to_owned())).unwrap_or(shaped)
    }

    /// The keys among which the parameter chooses, if `Fn::FindInMap` uses it.
    fn keys_in_mapping(&self) -> Vec<String> {
        let (root, keys) = (&self.document.root, std::cell::OnceCell::new());
        let keys_for = |node: &Node| {
            let arguments = node.get("Fn::FindInMap")?.items()?;
            let map = root.at(&["Mappings", arguments.first()?.text()?])?;
            let level = arguments.iter().position(|argument| argument.get_text("Ref") == Some(self.name))?;
            let map = match level {
                1 => map,
                _ => map.get(arguments[1].text().unwrap_or_default()).or(map.children().next())?,
            };
            keys.set(Vec::from_iter(map.entries().iter().map(|entry| entry.key.to_string()))).ok()
        };
        root.any(&|node| keys_for(node).is_some());
        keys.into_inner().unwrap_or_default()
    }

    /// If it is the whole value of a key in `mounts`, which accepts only one shape.
    fn shape_in_mount(&self) -> Option<&'static str> {
        let (document, placeholder) = (self.document, format!("{UNKNOWN_MARK}{}>", self.name));
        let written = read_by_boots(document).into_iter().filter(|node| node.find("mounts").is_some());
        let resolved: Vec<_> = written.filter_map(|node| document.value(node)).collect();
        let is_used_as = |key: &str| {
            let has_it = |config: &Node| {
                config
                    .get("mounts")
                    .into_iter()
                    .flat_map(Node::children)
                    .any(|it| it.get_text(key) == Some(&placeholder))
            };
            resolved.iter().any(|metadata| metadata.any(&has_it))
        };
        MOUNT_SHAPES.iter().find(|(key, _)| is_used_as(key)).map(|(_, shape)| *shape)
    }

    /// By the words of its name and its type. `index` tells the items of a list apart.
    fn shaped(&self, index: usize) -> String {
        let (document, name) = (self.document, self.name);
        let (owner, attribute) = name.split_once('.').unwrap_or((name, ""));
        let resource = document.resource(owner).map(|entry| &entry.node);
        let kind = resource.or(document.parameter(name)).and_then(|node| node.get_text("Type")).unwrap_or_default();
        let property = |key: &str| {
            let value = document.value(resource?.at(&["Properties", key])?).filter(|value| !value.is_unknown())?;
            value.delivered_text().map(str::to_owned)
        };
        // As in `Db.Endpoint.Port` and `Subnet.CidrBlock`, an attribute often repeats a property.
        if let Some(value) = attribute.rsplit('.').next().and_then(property) {
            return value;
        }
        // The attributes of these have nothing to do with each other, or with the type.
        let is_opaque = !kind.starts_with("AWS::") || kind.starts_with("AWS::CloudFormation::");
        let (id, subject) = match resource {
            Some(_) if !is_opaque => (owner, format!("{kind} {attribute}")),
            Some(_) => (name, name.to_owned()),
            None => (name, format!("{name} {}", kind.trim_start_matches("AWS::SSM::Parameter::Value"))),
        };
        let subject = if name == "Fn::GetAZs" { " az ".to_owned() } else { words(&subject) };
        let shape = self.shape_in_mount().unwrap_or_else(|| shape_for(&subject));
        let digest = Sha256::digest(format!("{id} {index}"));
        let hex = hex(&digest);
        let own_name = kind.rsplit("::").next().and_then(|kind| property(&format!("{kind}Name"))).or(property("Name"));
        let numbered = if index == 0 { words(id) } else { format!("{}{index}", words(id)) };
        let is_fifo = ["FifoQueue", "FifoTopic"].into_iter().filter_map(property).any(|value| value == "true");
        let ending = if is_fifo { ".fifo" } else { "" };
        let plain_name = own_name.clone().unwrap_or_else(|| numbered.trim().replace(' ', "-") + ending);
        let record = own_name.clone().filter(|_| kind == "AWS::Route53::RecordSet");
        let [region, account] = ["AWS::Region", "AWS::AccountId"].map(|key| document.input(key).unwrap_or_default());
        let engine = format!("{} {kind}", property("Engine").unwrap_or_default()).to_lowercase();
        let port = PORTS.iter().find(|(word, _)| engine.contains(word)).map_or(8080, |(_, port)| *port);
        let fields = [
            ("{name}", &*plain_name),
            ("{host}", &record.unwrap_or_else(|| format!("{plain_name}.rehearsal.invalid"))),
            ("{bucket}", &own_name.unwrap_or_else(|| format!("{plain_name:.40}-{account}"))),
            ("{id}", id),
            ("{hex}", &hex[..17]),
            ("{short}", &hex[..8]),
            ("{upper}", &hex[..16].to_uppercase()),
            ("{byte}", &(1 + digest[0] % 254).to_string()),
            ("{port}", &port.to_string()),
            ("{zone}", ["a", "b", "c"][index % 3]),
            ("{region}", region),
            ("{account}", account),
            ("{partition}", partition_of(region).0),
            ("{suffix}", partition_of(region).1),
            ("{service}", &kind.split("::").nth(1).unwrap_or("service").trim_end_matches("V2").to_lowercase()),
        ];
        fields.iter().fold(shape.to_owned(), |text, (field, value)| text.replace(field, value))
    }
}

/// In lower case, with a space around each: `DBSubnetIds` has `db`, `subnet` and `ids`.
fn words(text: &str) -> String {
    let letters: Vec<_> = format!(" {text} ").chars().collect();
    let split = letters.windows(3).flat_map(|three| {
        let starts_word = three[1].is_uppercase() && (!three[0].is_uppercase() || three[2].is_lowercase());
        let letter = if three[1].is_ascii_alphanumeric() { three[1].to_ascii_lowercase() } else { ' ' };
        starts_word.then_some(' ').into_iter().chain([letter])
    });
    format!(" {} ", Vec::from_iter(String::from_iter(split).split_whitespace()).join(" "))
}

/// The last phrase that is known decides, and the longest of those.
fn shape_for(words: &str) -> &'static str {
    let phrases = SHAPES.iter().flat_map(|(phrases, shape)| phrases.split(',').map(move |phrase| (phrase, *shape)));
    let found = phrases.filter_map(|(phrase, shape)| {
        let forms = ["", "s", "es"].map(|plural| format!(" {phrase}{plural} "));
        Some((forms.iter().filter_map(|form| Some(words.rfind(form)? + form.len())).max()?, phrase.len(), shape))
    });
    found.max().map_or(PLAIN, |(.., shape)| shape)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECLARED: &str = r"
Parameters:
  Net: {Type: 'List<AWS::EC2::Subnet::Id>'}
  Image: {Type: 'AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>', Default: /aws/a, AllowedValues: [/aws/a]}
  Stage: {Type: String}
  Mode: {Type: String, AllowedValues: [fast, slow]}
  Workers: {Type: Number, MinValue: 4}
  AdminPort: {Type: Number}
  Report: {Type: String, MinLength: 30, MaxLength: 30}
  Code: {Type: String, AllowedPattern: '[A-Z]{3}-\d+(x|y)'}
  Given: {Type: String}
Mappings: {Sizes: {dev: {disk: 8}}}
Conditions: {IsFast: !Equals [!Ref Mode, fast]}
Resources:
  Db: {Type: 'AWS::RDS::DBInstance', Properties: {Engine: postgres}}
  Jobs: {Type: 'AWS::SQS::Queue', Properties: {QueueName: work}}
  Role: {Type: 'AWS::IAM::Role'}
  Files: {Type: 'AWS::S3::Bucket'}
  Zone: {Type: 'AWS::Route53::HostedZone'}
  Fifo: {Type: 'AWS::SQS::Queue', Properties: {FifoQueue: true}}
  Key: {Type: 'AWS::KMS::Key'}
  Eks: {Type: 'AWS::EKS::Cluster'}
  Docs: {Type: 'AWS::DocDB::DBCluster'}
  Inner: {Type: 'AWS::CloudFormation::Stack'}";

    /// The value of the expression, and what was invented for it.
    fn resolved(expression: &str, earlier: &Inputs) -> (String, Inputs) {
        let root =
            cfn_boot_template::parse_text(&format!("{DECLARED}\n  Server:\n    Metadata:\n      a: {expression}"));
        let given = [("AWS::Region", "eu-west-1"), ("AWS::AccountId", "123456789012"), ("Given", "mine")];
        let (root, mut inputs) = (root.unwrap(), given.map(|(name, value)| (name.into(), value.into())).into());
        let invented = add_to(&mut inputs, &root, earlier);
        let document = Document::new(root, inputs).unwrap();
        let resolved = document.metadata(document.resource("Server")).unwrap();
        assert!(resolved.findings.is_empty(), "{expression}: {:?}", resolved.findings);
        (resolved.metadata.get_text("a").unwrap().to_owned(), invented)
    }

    #[test]
    fn each_value_has_the_shape_of_its_type() {
        for (expression, shape) in [
            ("!Select [2, !Ref Net]", "subnet-[0-9a-f]{17}"),
            ("!Ref Image", "ami-[0-9a-f]{17}"),
            ("!FindInMap [Sizes, !Ref Stage, disk]", "8"),
            ("!If [IsFast, !Ref Workers, other]", "4"),
            ("!Ref AdminPort", "8080"),
            ("!Ref Report", "report.{24}"),
            ("!Ref Fifo", r".*/fifo\.fifo"),
            ("!GetAtt Key.Arn", "arn:aws:kms:eu-west-1:123456789012:key/[0-9a-f-]{36}"),
            ("!Sub '${Eks.Endpoint} ${Docs.Port}'", r"https://\S+ 27017"),
            ("!Ref Code", "AAA-1x"),
            ("!Sub '${Db.Endpoint.Address}:${Db.Endpoint.Port}'", r"db\.rehearsal\.invalid:5432"),
            ("!Ref Jobs", "https://sqs.eu-west-1.amazonaws.com/123456789012/work"),
            ("!GetAtt Jobs.Arn", "arn:aws:sqs:eu-west-1:123456789012:work"),
            ("!Sub '${Files} ${Files.Arn}'", "files-123456789012 arn:aws:s3:::files-123456789012"),
            ("!Join [' ', !GetAtt Zone.NameServers]", r"\S+ \S+ \S+"),
            ("!GetAtt Inner.Outputs.VpcId", "vpc-[0-9a-f]{17}"),
            ("!Select [1, !GetAZs '']", "eu-west-1b"),
            ("!Select [1, !Split [',', !ImportValue net-SubnetsPrivate]]", "subnet-[0-9a-f]{17}"),
            ("{'Fn::ImportValue': !Join ['-', [CidrBlock, !Ref Mode]]}", r"10\.\d+\.0\.0/16"),
        ] {
            let (value, _) = resolved(expression, &Inputs::new());
            assert!(regex_lite::Regex::new(&format!("^{shape}$")).unwrap().is_match(&value), "{expression}: {value}");
        }
    }

    #[test]
    fn a_role_counts_unless_it_only_chooses_credentials() {
        for (expression, count) in [
            ("!Sub 'cfn-init --role ${Role}'\n      b: {roleName: !Ref Role}", 0),
            ("!Sub 'echo ${Role}'\n      b: {roleName: !Ref Role}", 1),
        ] {
            assert_eq!(resolved(expression, &Inputs::new()).1.len(), count, "{expression}");
        }
    }

    #[test]
    fn only_what_is_missing_is_invented_and_an_update_keeps_it() {
        let earlier = Inputs::from([("Mode".into(), "slow".into())]);
        assert_eq!(resolved("!Sub '${Given} ${Mode}'", &earlier), ("mine slow".to_owned(), earlier));
    }
}
