// How a change to the metadata reaches instances that are running.

import { Annotations, type aws_ec2 as ec2, Stack } from "aws-cdk-lib";
import type { IConstruct } from "constructs";
import { sha256 } from "./binary";

export function fingerprintOf(scope: IConstruct, ...values: unknown[]): string {
  return sha256(JSON.stringify(Stack.of(scope).resolve(values))).slice(0, 16);
}

/** Whether it has `userDataCausesReplacement`, with which CDK appends a digest of the user data to the logical id. */
export function isReplacedWithUserData(instance: ec2.CfnInstance): boolean {
  const { stack } = instance;
  return new RegExp(`^${stack.getLogicalId(instance)}[0-9a-f]{16}$`).test(stack.resolve(instance.logicalId));
}

/** `canBeReplaced` is false if the instance has a volume, which its successor could not attach. */
export function warnOfNoUpdates(scope: IConstruct, canBeReplaced: boolean): void {
  Annotations.of(scope).addWarningV2(
    "cfn-boot-cdk:noUpdates",
    "the instance applies `init` only at its first boot, so a later change has no effect on it; " +
      "pass `hup: true` to apply changes in place, " +
      (canBeReplaced ? "give the instance `userDataCausesReplacement: true` to replace it, " : "") +
      "or pass `embedFingerprint: false` if that is what you want",
  );
}

/** What is in user data cannot move to the metadata: the binary is needed to read that, and a command may hold a secret. */
export function warnOfRestarts(scope: IConstruct, canBeReplaced: boolean): void {
  Annotations.of(scope).addWarningV2(
    "cfn-boot-cdk:restarts",
    "a change to `binary` or to your own user data stops and starts the instance, and has no effect on it; " +
      "`cfn-boot plan --from` shows whether an update does that. " +
      (canBeReplaced
        ? "Give the instance `userDataCausesReplacement: true` to replace it, " +
          "or pass `embedFingerprint: false` if that is what you want"
        : "An instance with a volume cannot be replaced, so put commands that may change in `init`, " +
          "and pass `embedFingerprint: false` to accept the rest"),
  );
}
