import type { Duration, aws_ecr as ecr, aws_iam as iam } from "aws-cdk-lib";
import { looksAtAgent } from "./ecs";
import type { Entry } from "./metadata";

export interface WaitForOptions {
  /** @default 5 minutes */
  readonly timeout?: Duration;

  /**
   * Runs the check after the ECS agent has started, as a check of a daemon task must. The agent waits for other checks.
   * @default true only for a check of the agent itself
   */
  readonly needsEcsAgent?: boolean;
}

export interface UrlCheckOptions extends WaitForOptions {
  /** Text that the body must have. */
  readonly contains?: string;
}

/** A check that holds the signal back until it passes. */
export class WaitFor {
  /** A GET gives 2xx. */
  static url(url: string, options: UrlCheckOptions = {}): WaitFor {
    return new WaitFor({ url, contains: options.contains }, options);
  }

  /** A port on the instance, or `HOST:PORT`, accepts a connection. */
  static tcp(address: number | string, options: WaitForOptions = {}): WaitFor {
    return new WaitFor({ tcp: address }, options);
  }

  /** The path exists. */
  static file(path: string, options: WaitForOptions = {}): WaitFor {
    return new WaitFor({ file: path }, options);
  }

  /** The shell command exits with 0. */
  static command(command: string, options: WaitForOptions = {}): WaitFor {
    return new WaitFor({ command }, options);
  }

  /** The systemd unit is active. */
  static unit(name: string, options: WaitForOptions = {}): WaitFor {
    return new WaitFor({ unit: name }, options);
  }

  /** The repository has the image. The role gets `ecr:DescribeImages` on it. */
  static image(repository: ecr.IRepository, tagOrDigest: string, options: WaitForOptions = {}): WaitFor {
    return new WaitFor({ image: repository.repositoryUriForTagOrDigest(tagOrDigest) }, options, repository);
  }

  private constructor(
    private readonly check: Entry,
    private readonly options: WaitForOptions,
    private readonly repository?: ecr.IRepository,
  ) {}

  /** Whether it can pass only after the ECS agent has started. */
  get needsEcsAgent(): boolean {
    return this.options.needsEcsAgent ?? looksAtAgent(this.check);
  }

  /** Called by `CfnBoot`. Grants what the check needs, and returns its metadata. */
  bind(role: iam.IRole): Entry {
    this.repository?.grant(role, "ecr:DescribeImages");
    return { ...this.check, timeout: this.options.timeout?.toSeconds() };
  }
}
