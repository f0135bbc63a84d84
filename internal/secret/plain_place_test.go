package secret

import "testing"

func TestPlaceIsPlainOnlyIfBothNameAndValueSaySo(t *testing.T) {
	for assignment, want := range map[string]bool{
		"AWS_REGION=us-east-1": true, "REGION=westeurope": true, "GCP_ZONE=europe-west4-a": true, "AWS_DEFAULT_REGION=us-gov-west-1": true,
		"TZ=Europe/Berlin": true, "APP_TIMEZONE=America/Argentina/Buenos_Aires": true, "TIME_ZONE=Etc/GMT+12": true,
		"LANG=de_DE.UTF-8": true, "DEFAULT_LOCALE=pt-BR": true, "LC_ALL=en_GB.utf8": true,

		"X=us-east-1": false, "SECRET_REGION=us-east-1": false, "X=Europe/Berlin": false, "X=de_DE.UTF-8": false, "AMAZONE=us-east-1": false,
		"CLOUDFLARE_ZONE=023e105f4ecef8ad9ca31a8372d0c353": false, "REGION=correct-horse-battery-staple-and-more": false,
		"REGION=k3tq9zw7a": false, "TZ=Zq8vK/mXw4Lp": false, "TZ=Europe/Zq8vK2mXw4Lp7": false, "LANG=de_DE.hunter2": false, "REGION=": false,
	} {
		if got := IsPlain(variable(assignment)); got != want {
			t.Errorf("%s: plain is %v", assignment, got)
		}
	}
}
