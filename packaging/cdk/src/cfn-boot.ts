import {
  Aspects,
  Aws,
  aws_autoscaling as autoscaling,
  type Duration,
  aws_ec2 as ec2,
  Fn,
  aws_iam as iam,
  Lazy,
  aws_logs as logs,
  Names,
} from "aws-cdk-lib";
import { Construct } from "constructs";
import { type AppUserData, mark, readAppUserData } from "./app-user-data";
import type { Binary, Download } from "./binary";
import { cloudInitConfig } from "./cloud-init";
import { agentCheck, ecsConfig, hasOwnCommands, joinsCluster, knownSettings, RELEASE } from "./ecs";
import { keepingSettings, SAVE_AFTER, SAVE_BEFORE, writesEcsFile } from "./ecs-file";
import { type HupOptions, hasOwnHup, hupConfig } from "./hup";
import { addHook, HOOK_NAME, hookPermissions, warmPoolOf } from "./lifecycle-hook";
import {
  allowOwnKeys,
  attach,
  type Config,
  configsOf,
  type Entry,
  INIT_KEY,
  inOrder,
  isEmpty,
  type Metadata,
} from "./metadata";
import { misuse } from "./misuse";
import { checkAttachments, helperConfig, type Mount } from "./mounts";
import { hasCommands, toolCalledIn } from "./script";
import type { Secrets } from "./secrets";
import { quote } from "./shell";
import { architectureOf, type Launch, launchOf, type Target, type Waiter } from "./target";
import { fingerprintOf, isReplacedWithUserData, warnOfNoUpdates, warnOfRestarts } from "./updates";
import { render, scriptConfigs } from "./user-data";
import type { WaitFor } from "./wait-for";
import { creationWait, deadline, expectsSignal, waitForSignal } from "./waiting";

/** The construct's id, the name of the boot's config set, and the start of each other name that it adds. */
const NAME = "CfnBoot";
const UPDATE_SET = `${NAME}Update`;

/** The resources whose user data has been replaced. A group and its launch template share one. */
const launchers = new WeakSet<Construct>();

export interface CfnBootProps {
  /** What to apply. Pass it here, and not to the instance or the group. */
  readonly init?: ec2.CloudFormationInit;

  /** Where the instance gets cfn-boot from. */
  readonly binary: Binary;

  /** @default ["default"] */
  readonly configSets?: readonly string[];

  /**
   * How long CloudFormation waits for the signal. The run's own deadline is 2 to 5 minutes shorter.
   * @default the timeout of the resource's creation policy, or else 15 minutes
   */
  readonly timeout?: Duration;

  /** Named checks that must pass, after `init` and the commands of user data, before SUCCESS is sent. */
  readonly waitFor?: Readonly<Record<string, WaitFor>>;

  /** Disks and file systems, by the directory to mount them on. */
  readonly mounts?: Readonly<Record<string, Mount>>;

  /** Secrets for the files and commands of `init`. */
  readonly secrets?: readonly Secrets[];

  /** Streams the log to this group. `true` makes one that keeps events for a month, and outlives a rollback. */
  readonly logGroup?: logs.ILogGroup | boolean;

  /** Starts cfn-hup, so that running instances apply a change to `init`, `mounts`, `secrets` or `waitFor`. */
  readonly hup?: HupOptions | boolean;

  /**
   * Gives the group a launch hook, so that an instance enters service only after a successful boot.
   * @default true if the group has a warm pool
   */
  readonly lifecycleHook?: boolean;

  /** @default that of the instance type */
  readonly architecture?: ec2.InstanceArchitecture;

  /**
   * Hands the run to systemd. Needed to wait for a unit that is ordered after user data, such as ecs.service.
   * With false, the signal does not wait for the ECS agent.
   * @default true if the instances join an ECS cluster, or a check needs the agent
   */
  readonly detach?: boolean;

  /**
   * Whether a change to the metadata replaces instances: those of a group, or an `Instance` that has
   * `userDataCausesReplacement`.
   * @default true, unless `hup` is set
   */
  readonly embedFingerprint?: boolean;

  /**
   * Set it to false for a launch template whose instances the stack does not launch, and so cannot wait for.
   * @default true, except for Batch
   */
  readonly signal?: boolean;
}

/** Boots the instances of a target with one `cfn-boot run`. */
export class CfnBoot extends Construct {
  /** The group that gets the log, if there is one. */
  readonly logGroup: logs.ILogGroup | undefined;

  private readonly launch: Launch;
  private readonly metadata: Metadata;
  /** The app's configs that a boot applies, and that an update by cfn-hup applies. */
  private readonly bootConfigs: readonly string[];
  private readonly updateConfigs: readonly string[];
  private readonly hup: HupOptions | undefined;
  private readonly mounts: readonly Entry[];
  private readonly checks: Record<string, Entry>;
  /** The names of the checks that run after the ECS agent has started. */
  private readonly afterAgent: readonly string[];
  private readonly fingerprint: string | undefined;
  private download: Download | undefined;
  private policy: iam.Policy | undefined;
  private hook: string | undefined;

  constructor(
    target: Target,
    private readonly props: CfnBootProps,
  ) {
    const launch = unusedLaunchOf(target);
    super(target, NAME);
    this.launch = launch;
    launchers.add(launch.launcher);
    const { resource, role } = launch;

    // Batch's instance types can still change.
    if (!launch.isBatch) this.bindBinary();
    this.metadata = props.init ? attach(props.init, resource, role) : { configSets: {}, configs: {} };
    if (Object.keys({ ...this.metadata.configSets, ...this.metadata.configs }).some((name) => name.startsWith(NAME))) {
      throw misuse(this, `the construct adds configs and config sets whose names start with ${NAME}; rename yours`);
    }
    this.hup = props.hup === true ? {} : props.hup || undefined;
    const configs = props.init || props.configSets ? configsOf(this, this.metadata, props.configSets) : [];
    // Mounts need a config to be in.
    if (configs.length === 0 && props.mounts) this.metadata.configs[`${NAME}Mounts`] = {};
    this.bootConfigs = configs.length === 0 && props.mounts ? [`${NAME}Mounts`] : configs;
    this.updateConfigs = this.hup?.configSets ? configsOf(this, this.metadata, this.hup.configSets) : this.bootConfigs;

    this.mounts = Object.entries(props.mounts ?? {}).map(([directory, mount]) =>
      mount.bind(this, launch, directory, this.appConfigs()),
    );
    for (const secrets of props.secrets ?? []) secrets.bind(this, this.metadata, role);
    if (props.secrets?.length || this.mounts.length > 0) allowOwnKeys(resource);
    this.checks = Object.fromEntries(
      Object.entries(props.waitFor ?? {}).map(([name, each]) => [name, each.bind(role)]),
    );
    this.afterAgent = Object.keys(this.checks).filter((name) => props.waitFor?.[name]?.needsEcsAgent);
    if (props.detach === false && this.afterAgent.length > 0) {
      const why = "needs the ECS agent, which starts only after user data has ended";
      throw misuse(this, `the check ${JSON.stringify(this.afterAgent[0])} ${why}; remove \`detach: false\``);
    }
    this.logGroup =
      props.logGroup === true
        ? new logs.LogGroup(this, "Log", { retention: logs.RetentionDays.ONE_MONTH })
        : props.logGroup || undefined;
    this.logGroup?.grantWrite(role);
    if (!this.signals()) {
      // The identity of an instance that the stack did not launch is refused.
      const actions = ["cloudformation:DescribeStackResource"];
      this.allow(new iam.PolicyStatement({ actions, resources: [Aws.STACK_ID] }));
    }

    const embeds = props.embedFingerprint ?? !this.hup;
    const applied = [this.metadata, this.bootConfigs, this.checks, ...this.afterAgent];
    const ofMetadata = embeds ? fingerprintOf(this, ...applied) : undefined;
    // New user data only stops and starts an Instance. `userDataCausesReplacement` looks at the mark instead.
    const isInstance = resource instanceof ec2.CfnInstance;
    this.fingerprint = isInstance ? undefined : ofMetadata;
    const { timeout, detach, signal } = props;
    const settings = [
      this.download?.sha256,
      this.logGroup?.logGroupName,
      timeout?.toString(),
      detach,
      signal,
      !this.hup,
    ];
    const note = isInstance ? fingerprintOf(this, { ofMetadata }, { ...settings }) : "";
    if (launch.userData) mark(this, launch.userData, note);

    // The app can still add commands, a cluster, a warm pool and the group of a launch template.
    resource.addMetadata(INIT_KEY, Lazy.uncachedAny({ produce: () => this.renderMetadata() }));
    launch.setUserData(Fn.base64(Lazy.uncachedString({ produce: () => this.renderUserData() })));
    Aspects.of(this).add({ visit: (node) => node === this && this.finish() });
    this.node.addValidation({ validate: () => this.conflicts() });
  }

  /** What has to wait for synthesis. It can be called again. */
  private finish(): void {
    this.launch.finish?.();
    if (!this.download) this.bindBinary();
    const waiter = this.waiter();
    if (waiter) waitForSignal(waiter, this.props.timeout);
    if (!this.hook && (this.props.lifecycleHook ?? this.warmPool())) this.addLifecycleHook();

    const { resource } = this.launch;
    if (waiter instanceof ec2.CfnInstance) checkAttachments(this, waiter, this.mounts);
    const isUnreached = resource instanceof ec2.CfnInstance && !isReplacedWithUserData(resource);
    if (isUnreached && this.props.embedFingerprint !== false) {
      const canBeReplaced = !this.mounts.some((entry) => entry.volume);
      if (!this.hup && !this.hasOwnHup()) warnOfNoUpdates(this, canBeReplaced);
      if (this.download || hasCommands(this.app().text) || this.app().otherParts.length > 0) {
        warnOfRestarts(this, canBeReplaced);
      }
    }
    // An error from a token is hard to read, so it is raised here first.
    this.renderMetadata();
    this.renderUserData();
  }

  private bindBinary(): void {
    const { binary, architecture } = this.props;
    this.download = binary.bind(this, this.launch.role, () => architectureOf(this, this.launch, architecture));
  }

  /** For statements that name this stack. The role's own policy may be in another one. */
  private allow(...statements: iam.PolicyStatement[]): void {
    if (!this.policy) {
      const policyName = Names.uniqueResourceName(this, { maxLength: 128 });
      this.policy = new iam.Policy(this, "Policy", { policyName, roles: [this.launch.role] });
      this.launch.launcher.node.addDependency(this.policy);
    }
    this.policy.addStatements(...statements);
  }

  private addLifecycleHook(): void {
    const [group, other] = this.groups();
    if (!group || other || group.stack !== this.launch.resource.stack) {
      throw misuse(
        this,
        "a lifecycle hook needs exactly one Auto Scaling group, in this stack; pass `lifecycleHook: false`",
      );
    }
    addHook(group, creationWait(group, this.props.timeout));
    this.allow(...hookPermissions(group));
    this.hook = HOOK_NAME;
  }

  private groups(): autoscaling.CfnAutoScalingGroup[] {
    return this.launch.waiters().filter((each) => each instanceof autoscaling.CfnAutoScalingGroup);
  }

  private warmPool(): autoscaling.CfnWarmPool | undefined {
    return this.groups().map(warmPoolOf).find(Boolean);
  }

  private signals(): boolean {
    return this.props.signal ?? !this.launch.isBatch;
  }

  private waiter(): Waiter | undefined {
    const [waiter, ...others] = this.launch.waiters();
    if (!this.signals()) {
      const waiting = [waiter, ...others].find((each) => each && expectsSignal(each));
      if (waiting) throw misuse(this, `${waiting.node.path} waits for a signal; remove \`signal: false\``);
      return undefined;
    }
    if (this.launch.isBatch) throw misuse(this, "Batch takes no signal; remove `signal: true`");
    if (!waiter) {
      throw misuse(this, "no group or instance uses this launch template; add one, or pass `signal: false`");
    }
    if (others.length > 0) {
      const paths = [waiter, ...others].map((each) => each.node.path).join(" and ");
      throw misuse(this, `${paths} share a launch template, which can signal only one; give each its own`);
    }
    if (waiter.stack !== this.launch.resource.stack) {
      throw misuse(this, `${waiter.node.path} is in another stack than its launch template; put them in one stack`);
    }
    return waiter;
  }

  private app(): AppUserData {
    return readAppUserData(this, this.launch.userData);
  }

  private appConfigs(): Map<string, Config> {
    return new Map(this.bootConfigs.map((name) => [name, this.metadata.configs[name] ?? {}]));
  }

  private hasOwnHup(): boolean {
    return hasOwnHup([...this.appConfigs().values()], this.app().text);
  }

  private hasEcsAgent(app: AppUserData): boolean {
    return this.launch.isBatch || joinsCluster(app) || this.afterAgent.length > 0 || this.writesEcsFile();
  }

  private writesEcsFile(): boolean {
    return Object.values(this.metadata.configs).some(writesEcsFile);
  }

  /** Whether ecs.config may get lines that only the instance knows, and that `init` or an update of it would remove. */
  private savesEcsSettings(app: AppUserData): boolean {
    const { isBatch } = this.launch;
    const mayGetLines = isBatch || app.otherParts.length > 0 || [...app.before, ...app.after].some(hasOwnCommands);
    return mayGetLines && (this.writesEcsFile() || (this.hup !== undefined && (isBatch || joinsCluster(app))));
  }

  /** The config sets are the construct's own, so that a change to the app's sets leaves the user data as it is. */
  private renderMetadata(): object {
    const app = this.app();
    const isEcs = joinsCluster(app);
    const [before, after] = scriptConfigs(app);
    const update = this.runLine(UPDATE_SET, "--no-signal");
    const saves = this.savesEcsSettings(app);
    const checks = Object.entries(this.checks);
    const early = checks.filter(([name]) => !this.afterAgent.includes(name));
    const late = Object.fromEntries(checks.filter(([name]) => this.afterAgent.includes(name)));
    const own: Record<string, Config> = {
      CloudInit: cloudInitConfig(app),
      Before: { commands: inOrder(before.commands, saves && SAVE_BEFORE) },
      Efs: helperConfig(this.mounts),
      After: { commands: inOrder(after.commands, saves && app.after.some(hasOwnCommands) && SAVE_AFTER) },
      Ecs: isEcs ? ecsConfig(this, app, [...this.appConfigs().values()], this.warmPool()) : {},
      Hup: this.hup ? hupConfig(this, this.hup, this.launch.resource, update) : {},
      Checks: { waitFor: Object.fromEntries(early) },
      Agent: {
        ...(early.length > 0 && this.hasEcsAgent(app) && { commands: RELEASE }),
        waitFor: { ...(isEcs && this.props.detach !== false && agentCheck(late)), ...late },
      },
    };
    const settings = isEcs ? knownSettings(app, this.warmPool()) : [];
    const configs = Object.fromEntries(
      Object.entries(this.metadata.configs).map(([name, config]) => [name, keepingSettings(config, settings, saves)]),
    );
    const use = (...names: string[]): string[] =>
      names.flatMap((name) => {
        if (!own[name] || isEmpty(own[name])) return [];
        configs[NAME + name] = own[name];
        return NAME + name;
      });
    const last = ["Ecs", "Hup", "Checks", "Agent"];
    const configSets = {
      // `plan` needs a default, which only `init` brings.
      ...(this.props.init ? this.metadata.configSets : { default: [{ ConfigSet: NAME }] }),
      [NAME]: [...use("CloudInit", "Before", "Efs"), ...this.bootConfigs, ...use("After", ...last)],
      ...(this.hup && { [UPDATE_SET]: [...use("Efs"), ...this.updateConfigs, ...use(...last)] }),
    };
    return { configSets, ...configs };
  }

  private renderUserData(): string {
    const { fingerprint, download, hook, launch } = this;
    const [app, waiter] = [this.app(), this.waiter()];
    const flags = hook ? ["--lifecycle-hook", hook] : [];
    // A hook replaces the default signal.
    if (waiter && (hook || waiter !== launch.resource)) flags.push("--signal-resource", waiter.logicalId);
    if (!waiter && !hook) flags.push("--no-signal");
    if (this.props.detach ?? (joinsCluster(app) || this.afterAgent.length > 0)) flags.push("--detach");
    const run = this.runLine(NAME, ...flags);
    const [needsMime, savesEcsSettings] = [launch.isBatch, this.savesEcsSettings(app)];
    return render({ fingerprint, download, app, waiter: waiter?.logicalId, hook, run, needsMime, savesEcsSettings });
  }

  private runLine(configSet: string, ...flags: string[]): string {
    const words = [this.download ? "/usr/bin/cfn-boot" : "cfn-boot", "run", "--stack", Aws.STACK_NAME];
    words.push("--resource", this.launch.resource.logicalId, "--region", Aws.REGION, "--configsets", configSet);
    words.push("--timeout", `${deadline(this.waiter(), this.props.timeout)}s`);
    if (this.logGroup) words.push(`--log-group=${this.logGroup.logGroupName}`);
    return [...words, ...flags].map(quote).join(" ");
  }

  /** Whatever would apply the metadata or signal a second time. */
  private conflicts(): string[] {
    const problems: string[] = [];
    const { resource, launcher } = this.launch;
    for (const other of [launcher, ...this.launch.waiters()]) {
      if (other !== resource && other.getMetadata(INIT_KEY) !== undefined) {
        problems.push(`${other.node.path} has Init metadata too; pass \`init\` to CfnBoot only`);
      }
    }
    const tool = toolCalledIn(this.app().text);
    if (tool) {
      problems.push(
        `the user data calls ${tool}, and CfnBoot applies and signals by itself; ` +
          "remove that command, or the addSignalOnExitCommand or applyCloudFormationInit that adds it",
      );
    }
    for (const [key, { command }] of Object.values(this.metadata.configs).flatMap((each) =>
      Object.entries(each.commands ?? {}),
    )) {
      if (/cfn-signal|cfn-boot\s+signal/.test(toolCalledIn([command].flat().join(" ")) ?? "")) {
        problems.push(`the command ${JSON.stringify(key)} signals, and CfnBoot does that by itself; remove it`);
      }
    }
    if (this.hup && this.hasOwnHup()) problems.push("the app sets up cfn-hup by itself; remove that, or `hup`");
    return problems;
  }
}

function unusedLaunchOf(target: Target): Launch {
  const launch = target.node.tryFindChild(NAME) ? undefined : launchOf(target);
  if (!launch || launchers.has(launch.launcher)) {
    throw misuse(
      target,
      "CfnBoot is already used for these instances; use it once, with several config sets if need be",
    );
  }
  if (launch.resource.getMetadata(INIT_KEY) !== undefined) {
    throw misuse(
      target,
      "it already has Init metadata, which would be applied and signalled twice; " +
        "pass `init` to CfnBoot only, and remove the `init` property or applyCloudFormationInit",
    );
  }
  return launch;
}
