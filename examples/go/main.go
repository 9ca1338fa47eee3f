package main

import (
	"example.com/pulumi-kubearmor/sdk/go/kubearmor"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		restart := kubearmor.KubeArmorRestartArgs{StatefulSets: pulumi.String("restart")}
		if soak := config.Get(ctx, "soak"); soak != "" {
			restart.Soak = pulumi.String(soak)
		}
		armor, err := kubearmor.NewKubeArmor(ctx, "armor", &kubearmor.KubeArmorArgs{
			ExcludeNamespaces: pulumi.ToStringArray([]string{"legacy"}),
			Restart:           restart,
		})
		if err != nil {
			return err
		}
		ctx.Export("state", armor.Report.State())
		ctx.Export("restarted", armor.Report.Counts().Restarted())
		return nil
	})
}
