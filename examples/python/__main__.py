import pulumi
import pulumi_kubearmor as kubearmor

armor = kubearmor.KubeArmor(
    "armor",
    exclude_namespaces=["legacy"],
    restart=kubearmor.KubeArmorRestartArgs(
        stateful_sets="restart",
        soak=pulumi.Config().get("soak"),
    ),
)

pulumi.export("state", armor.report.state)
pulumi.export("restarted", armor.report.counts.restarted)
