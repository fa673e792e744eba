//! The way from an instance to the internet, as far as its template shows it.

use super::{Stack, is_among, is_of_type};
use cfn_boot_template::{Entry, Node};

pub struct InstanceNetwork<'a> {
    stack: &'a Stack<'a>,
    owner: &'a Entry,
    data: &'a Node,
    /// The property that names the subnets. An Auto Scaling group has its own.
    subnets: Option<&'a Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DefaultRoute {
    None,
    InternetGateway,
    /// Such as a NAT gateway, or what the template does not show.
    Other,
}

impl<'a> InstanceNetwork<'a> {
    pub fn of(owner: &'a Entry, data: &'a Node, stack: &'a Stack<'a>) -> Self {
        let of_launched = || {
            let properties = stack.launched_from(owner).first()?.node.get("Properties")?;
            properties.entry("VPCZoneIdentifier").or_else(|| properties.find("SubnetId"))
        };
        Self { stack, owner, data, subnets: data.find("SubnetId").or_else(of_launched) }
    }

    /// The property that names the security groups, if none of them lets this port out.
    pub fn groups_that_block(&self, port: i32) -> Option<&'a Entry> {
        let entry = groups_in(self.data)?;
        self.resources_in(entry)?.iter().all(|group| self.blocks(group, port)).then_some(entry)
    }

    pub fn subnets_without_route(&self) -> Option<&'a Entry> {
        self.subnets
            .filter(|_| !self.stack.has_endpoint && self.routes().is_some_and(|all| all.contains(&DefaultRoute::None)))
    }

    pub fn public_subnets_without_address(&self) -> Option<&'a Entry> {
        if self.stack.has_endpoint || !self.is_public() || self.may_get_elastic_address() {
            return None;
        }
        let is_off = |value: Option<Node>| {
            value.is_some_and(|value| value.text().is_some_and(|text| text.eq_ignore_ascii_case("false")))
        };
        if let Some(entry) = self.data.find("AssociatePublicIpAddress") {
            return is_off(self.stack.document.value(&entry.node)).then_some(entry);
        }
        let subnets = self.subnets?;
        let gives_none = |subnet: &&Entry| {
            let path = ["Properties", "MapPublicIpOnLaunch"];
            subnet.node.at(&path).is_none() || is_off(self.stack.value(subnet, &path))
        };
        (!self.is_set_elsewhere() && self.resources_in(subnets)?.iter().all(gives_none)).then_some(subnets)
    }

    /// The file system's mount target or the database itself, with the property that names its security groups and the
    /// port, if none of them lets the instance in.
    pub fn closed_server(&self, named: &'a Entry) -> Option<(&'a Entry, &'a Entry, u16)> {
        let text = |key| self.stack.value(named, &["Properties", key])?.text().map(str::to_lowercase);
        let (server, port) = match named.node.get_text("Type")? {
            "AWS::EFS::FileSystem" => {
                (self.stack.users_of(named).find(|user| is_of_type(user, "AWS::EFS::MountTarget"))?, 2049)
            }
            "AWS::RDS::DBInstance" | "AWS::RDS::DBCluster" => match (text("Port"), text("Engine")) {
                (Some(port), _) => (named, port.parse().ok()?),
                (_, Some(engine)) if engine.contains("mysql") || engine == "mariadb" => (named, 3306),
                (_, Some(engine)) if engine == "postgres" => (named, 5432),
                _ => return None,
            },
            _ => return None,
        };
        let entry = groups_in(server.node.get("Properties")?)?;
        self.refuses(entry, port, groups_in(self.data)).then_some((server, entry, port))
    }

    /// Whether the instance's groups keep a load balancer out. A target group has no groups of its own.
    pub fn is_closed_to(&self, balancer: &Entry, port: u16) -> bool {
        let sources = balancer.node.get("Properties").and_then(groups_in);
        groups_in(self.data).is_some_and(|entry| self.refuses(entry, port, sources))
    }

    /// Whether no rule of these groups lets in a client that has the groups in `sources`.
    fn refuses(&self, groups: &Entry, port: u16, sources: Option<&Entry>) -> bool {
        let is_other = |source: &Entry| {
            let is_named = |node: &Node| node.text().is_some_and(|text| text.contains(&*source.key));
            is_of_type(source, "AWS::EC2::SecurityGroup") && sources.is_some_and(|own| !own.node.any(&is_named))
        };
        let lets_in = |rule: &Node| {
            let source = rule.get_text("SourceSecurityGroupId").and_then(|id| self.stack.resource_in(id));
            covers(rule, port.into())
                && !source.is_some_and(is_other)
                && !rule.get_text("CidrIp").is_some_and(is_nowhere)
        };
        let is_closed = |group: &&Entry| {
            is_of_type(group, "AWS::EC2::SecurityGroup")
                && !self.rules(group, "SecurityGroupIngress").iter().any(lets_in)
        };
        self.resources_in(groups).is_some_and(|groups| groups.iter().all(is_closed))
    }

    /// Whether it gets an elastic address in time. CloudFormation attaches one once the instance is complete,
    /// which is too late for a signal that it waits for.
    fn may_get_elastic_address(&self) -> bool {
        let is_address =
            |user: &Entry| is_of_type(user, "AWS::EC2::EIP") || is_of_type(user, "AWS::EC2::EIPAssociation");
        !self.stack.waits(self.owner) && self.stack.users_of(self.owner).any(is_address)
    }

    /// Whether a launch template or a network interface may choose the subnet and the address.
    fn is_set_elsewhere(&self) -> bool {
        self.data.get("LaunchTemplate").is_some() || self.data.find("NetworkInterfaceId").is_some()
    }

    fn is_public(&self) -> bool {
        if let Some(routes) = self.routes() {
            return routes.iter().all(|route| *route == DefaultRoute::InternetGateway);
        }
        // With no subnet named, EC2 takes one of the default VPC, and those are public.
        if self.subnets.is_none() && !self.is_set_elsewhere() {
            return !self.stack.launched_from(self.owner).is_empty();
        }
        let names = self.subnets.map(|entry| entry.node.scalars()).unwrap_or_default();
        let has = |word| names.iter().filter_map(|name| name.text()).any(|name| name.to_lowercase().contains(word));
        has("public") && !has("private")
    }

    /// `None` unless all are resources of this template.
    fn resources_in(&self, entry: &Entry) -> Option<Vec<&'a Entry>> {
        let value = self.stack.document.value(&entry.node)?;
        let found: Option<Vec<_>> =
            value.one_or_many().iter().map(|item| self.stack.resource_in(item.text()?)).collect();
        found.filter(|found| !found.is_empty())
    }

    fn referred_to(&self, resource: &Entry, property: &str) -> Option<&'a Entry> {
        self.stack.resource_in(self.stack.value(resource, &["Properties", property])?.text()?)
    }

    fn routes(&self) -> Option<Vec<DefaultRoute>> {
        let subnets = self.resources_in(self.subnets?)?;
        subnets.iter().map(|subnet| is_of_type(subnet, "AWS::EC2::Subnet").then(|| self.route_of(subnet))).collect()
    }

    fn route_of(&self, subnet: &Entry) -> DefaultRoute {
        let stack = self.stack;
        // A nested stack or a custom resource that is given the subnet, its table or its VPC may add a route.
        let is_handed_on = |resource: &Entry| {
            let may_add = |kind: &str| {
                kind.starts_with("AWS::CloudFormation::") || !kind.starts_with("AWS::") || kind.ends_with("::MODULE")
            };
            stack.users_of(resource).take(200).any(|user| user.node.get_text("Type").is_none_or(may_add))
        };
        let Some(vpc) = self.referred_to(subnet, "VpcId").filter(|vpc| is_of_type(vpc, "AWS::EC2::VPC")) else {
            return DefaultRoute::Other;
        };
        if is_handed_on(subnet) || is_handed_on(vpc) {
            return DefaultRoute::Other;
        }
        // A subnet with no table of its own uses the VPC's main one, which has only the local route.
        let association = stack.users_of(subnet).find(|user| is_of_type(user, "AWS::EC2::SubnetRouteTableAssociation"));
        let Some(association) = association else { return DefaultRoute::None };
        let Some(table) = self.referred_to(association, "RouteTableId").filter(|table| !is_handed_on(table)) else {
            return DefaultRoute::Other;
        };
        let leads_out = |route: &&Entry| {
            let range = stack.value(route, &["Properties", "DestinationCidrBlock"]);
            is_of_type(route, "AWS::EC2::Route") && !range.is_some_and(|range| range.text().is_some_and(is_nowhere))
        };
        let routes: Vec<_> = stack.users_of(table).filter(leads_out).collect();
        let to_gateway = |route: &&Entry| {
            let gateway = self.referred_to(route, "GatewayId");
            route.node.at(&["Properties", "DestinationCidrBlock"]).is_some()
                && gateway.is_some_and(|gateway| is_of_type(gateway, "AWS::EC2::InternetGateway"))
        };
        match &routes[..] {
            [] => DefaultRoute::None,
            all if all.iter().all(to_gateway) => DefaultRoute::InternetGateway,
            _ => DefaultRoute::Other,
        }
    }

    /// Those in the group's property, and those that are resources of the type with the same name.
    fn rules(&self, group: &Entry, property: &str) -> Vec<Node> {
        let (stack, kind) = (self.stack, format!("AWS::EC2::{property}"));
        let is_own = |user: &&Entry| {
            is_of_type(user, &kind) && self.referred_to(user, "GroupId").is_some_and(|own| own.key == group.key)
        };
        let separate = stack.users_of(group).filter(is_own).filter_map(|rule| stack.value(rule, &["Properties"]));
        let inline = stack.value(group, &["Properties", property]).filter(|rules| !rules.is_empty());
        inline.iter().flat_map(Node::one_or_many).cloned().chain(separate).collect()
    }

    /// Whether a group lets nothing out on this port. Without any rule, a group allows all outbound traffic.
    fn blocks(&self, group: &Entry, port: i32) -> bool {
        let (stack, rules) = (self.stack, self.rules(group, "SecurityGroupEgress"));
        // A private range may hold a VPC endpoint, but that is unlikely if the instance is in a public subnet.
        let is_direct = !stack.has_endpoint
            && (self.is_public() || self.routes().is_some_and(|routes| !routes.contains(&DefaultRoute::Other)));
        let may_allow = |rule: &Node| {
            let range = rule.get_text("CidrIp").unwrap_or_default();
            covers(rule, port) && !(is_nowhere(range) || is_direct && is_private(range))
        };
        is_of_type(group, "AWS::EC2::SecurityGroup") && !rules.is_empty() && !rules.iter().any(may_allow)
    }
}

/// The property that names the security groups.
fn groups_in(properties: &Node) -> Option<&Entry> {
    let keys = ["SecurityGroupIds", "SecurityGroups", "GroupSet", "Groups", "VPCSecurityGroups", "VpcSecurityGroupIds"];
    keys.into_iter().find_map(|key| properties.find(key))
}

/// Whether a rule may apply to this TCP port.
fn covers(rule: &Node, port: i32) -> bool {
    let number = |key| rule.get_text(key).and_then(|number| number.parse::<i32>().ok());
    let is_in_range =
        number("FromPort").is_none_or(|from| from <= port) && number("ToPort").is_none_or(|to| to >= port);
    let protocol = rule.get_text("IpProtocol").unwrap_or("-1");
    protocol == "-1" || (is_in_range && !is_among(protocol, "udp icmp 17 1"))
}

/// Whether no real host is in this range. CDK writes the first of these for a group that allows nothing.
fn is_nowhere(range: &str) -> bool {
    range == "255.255.255.255/32"
        || range.starts_with("127.")
        || (range.starts_with("0.0.0.0/") && !is_among(range, "0.0.0.0/0 0.0.0.0/1"))
}

fn is_private(range: &str) -> bool {
    let (address, _) = range.split_once('/').unwrap_or((range, ""));
    address.parse::<std::net::Ipv4Addr>().is_ok_and(|address| address.is_private())
}
