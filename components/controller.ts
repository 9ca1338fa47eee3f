import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { Agent } from "./agent.ts";
import { allOf, priorityFor, quotaFor } from "./support/admission.ts";
import { recoverable } from "./support/recoverable.ts";
import { Arguments } from "./support/arguments.ts";
import { connectionOf } from "./support/connection.ts";
import { from, grantAccess } from "./support/children.ts";
import type { ControllerArgs } from "./types/inputs.ts";
import type { ControllerRef } from "./types/outputs.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import { guardBinding, VISIBILITY_GUARD, visibilityGuard } from "./objects/agent-guards.ts";
import { declareController } from "./policies/declared-install.ts";
import { CERT_MANAGER_KINDS, certificateSecretMetadata, certManagerObject } from "./objects/certificate.ts";
import { SERVING_CERTIFICATE, type CertManagerPart } from "./objects/certificate.ts";
import {
  controllerBudget,
  controllerCode,
  controllerDeployment,
  controllerService,
  digest,
  serviceHost,
} from "./objects/controller.ts";
import { controllerArgs, type ControllerSettings } from "./settings/controller.ts";
import type { ObjectMeta } from "./objects/common.ts";
import { issueCertificate, type ChildOptions, type Serving } from "./support/registration.ts";
import { after } from "./support/survey.ts";

/** The controller that serves the webhook, with its certificate. It changes no pod until `Webhook` is made. */
export class Controller extends pulumi.ComponentResource {
  /** What `Webhook` needs. Whatever uses it waits until the controller is ready. */
  readonly ref: pulumi.Output<ControllerRef>;
  /** The same, field by field, so that a first preview knows all but the certificate. @internal */
  readonly fields: { [Key in keyof ControllerRef]: pulumi.Input<ControllerRef[Key]> };

  constructor(name: string, args: ControllerArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("Controller", name, args, opts);
    super("kubearmor:index:Controller", name, {}, recoverable(opts));
    given.belongTo(this);
    const { agent } = given.values;
    const settings = given.parse(controllerArgs, {
      ...given.values,
      agent: agent instanceof Agent ? agent.ref : agent,
    });
    const options = { parent: this, dependsOn: opts?.dependsOn };

    const { certManager = false, issuerRef } = args.certificate ?? {};
    const {
      resource,
      secretName,
      caBundle = "",
    } = certManager
      ? requestCertificate(name, settings, issuerRef !== undefined, options)
      : ownCertificate(name, settings, options);
    declareController(this);

    // The guard is in place before the right that it narrows, and outlasts it.
    const { ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding } = k8s.admissionregistration.v1;
    const guardName = `${name}-${VISIBILITY_GUARD}`;
    const guard = [
      new ValidatingAdmissionPolicy(guardName, from(settings.agent.namespace, visibilityGuard), options),
      new ValidatingAdmissionPolicyBinding(
        guardName,
        from(settings, () => guardBinding(VISIBILITY_GUARD)),
        options,
      ),
    ];
    const needs = [
      resource,
      new k8s.core.v1.ConfigMap(`${name}-controller`, from(settings, controllerCode), options),
      ...grantAccess(name, "controller", settings.agent.namespace, { parent: this, dependsOn: guard }),
    ];
    const dependsOn = allOf(
      needs,
      priorityFor(name, "controller", given.values, { parent: this, dependsOn: needs }),
      quotaFor(name, "controller", { pod: settings, namespace: settings.agent.namespace }, options),
    );
    const object = from(settings, (known) => controllerDeployment(known, secretName));
    const deployment = new k8s.apps.v1.Deployment(`${name}-controller`, object, { parent: this, dependsOn });

    const { namespace, readyTimeout } = settings.agent;
    const revision = pulumi.output(object.spec).apply(digest);
    const deploymentUid = deployment.metadata.apply((metadata) => metadata?.uid);
    const children = [
      lifecycleResource(
        "Readiness",
        name,
        { connection: connectionOf(this), namespace, readyTimeout, deploymentUid, revision },
        { ...options, outputs: [] },
      ),
      new k8s.core.v1.Service(`${name}-controller`, from(settings, controllerService), options),
      new k8s.policy.v1.PodDisruptionBudget(`${name}-controller`, from(settings, controllerBudget), options),
    ];

    this.fields = {
      namespace: after(children, namespace),
      readyTimeout,
      certManager,
      caBundle,
      revision,
      mixedNodes: settings.mixedNodes,
      nodePools: settings.agent.nodePools,
    };
    this.ref = pulumi.output(this.fields);
    this.registerOutputs({ ref: this.ref });
  }
}

function ownCertificate(name: string, settings: pulumi.Output<ControllerSettings>, options: ChildOptions): Serving {
  const { namespace } = settings.agent;
  const metadata = (certificate: pulumi.Output<string>): pulumi.Output<ObjectMeta> =>
    pulumi.all([namespace, certificate]).apply(([home, pem]) => certificateSecretMetadata(home, pem));
  return issueCertificate(
    name,
    { host: namespace.apply(serviceHost), validity: settings.certificate.validity, metadata },
    options,
  );
}

function requestCertificate(
  name: string,
  settings: pulumi.Output<ControllerSettings>,
  hasIssuer: boolean,
  options: ChildOptions,
): Serving {
  const request = (part: CertManagerPart, previous?: pulumi.Resource): pulumi.Resource => {
    const { metadata, spec } = settings.apply((known) => certManagerObject(known, part));
    const object = { apiVersion: "cert-manager.io/v1", kind: CERT_MANAGER_KINDS[part], metadata, spec };
    return new k8s.apiextensions.CustomResource(`${name}-${part}`, object, {
      ...options,
      ...(previous && { dependsOn: previous }),
    });
  };
  const issuer = hasIssuer ? undefined : request("issuer", request("authority", request("self-signed")));
  return { resource: request("certificate", issuer), secretName: pulumi.output(SERVING_CERTIFICATE) };
}
