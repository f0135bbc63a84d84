package pack

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/envofs/envofs/internal/inplace"
)

// DefaultPort is the port of a Host that names none.
const DefaultPort = 443

// A Host is where the value of a bound variable may be sent, over TLS.
type Host struct {
	// Name is a domain name in lower case, or an IP address without brackets.
	Name string
	// Wildcard makes it stand for every name below Name, at any depth, and not for Name itself.
	Wildcard bool
	Port     int
}

// ParseHost reads HOST[:PORT], where HOST is a domain name, "*." and a domain
// name, or an IP address. No error quotes the text, which may be a misplaced value.
func ParseHost(text string) (Host, error) {
	if strings.ContainsAny(text, "/@?#") {
		return Host{}, errors.New("a host has no scheme, user or path, as in api.example.com")
	}
	name, port, err := cutPort(text)
	if err != nil {
		return Host{}, err
	}
	h := Host{Port: port}
	name, h.Wildcard = strings.CutPrefix(name, "*.")
	h.Name = normalHostName(name)
	address, err := netip.ParseAddr(h.Name)
	switch {
	case err == nil && !h.Wildcard && address.Zone() == "":
		return h, nil
	case strings.Contains(h.Name, "*"):
		return Host{}, errors.New(`a host may have "*" only as its whole first part, as in *.example.com`)
	case !isDomainName(h.Name):
		return Host{}, errors.New("a host is an IP address or a domain name in ASCII, as in api.example.com")
	case h.Wildcard && !strings.Contains(h.Name, "."):
		return Host{}, errors.New(`"*." takes a domain of at least two parts, as in *.example.com`)
	}
	return h, nil
}

func cutPort(text string) (name string, port int, err error) {
	if _, err := netip.ParseAddr(unbracketed(text)); err == nil || !strings.Contains(text, ":") {
		return text, DefaultPort, nil
	}
	name, digits, _ := net.SplitHostPort(text) // a failure leaves no digits
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 {
		return "", 0, errors.New("a port is a number from 1 to 65535, as in api.example.com:8443")
	}
	return name, int(number), nil
}

func unbracketed(name string) string {
	if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
		return name[1 : len(name)-1]
	}
	return name
}

// normalHostName gives all spellings of a name or an address one form.
func normalHostName(name string) string {
	if address, err := netip.ParseAddr(unbracketed(name)); err == nil {
		return address.Unmap().String()
	}
	// strings.ToLower would turn the Kelvin sign into a "k".
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimSuffix(name, "."))
}

func isDomainName(name string) bool {
	const longestName, longestLabel = 253, 63
	inLabel := func(c byte) bool { return inplace.IsLower(c) || inplace.IsDigit(c) || c == '-' || c == '_' }
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if len(label) > longestLabel || !inplace.ConsistsOf([]byte(label), inLabel) {
			return false
		}
	}
	mistypedAddress := inplace.ConsistsOf([]byte(labels[len(labels)-1]), inplace.IsDigit)
	return len(name) <= longestName && !mistypedAddress
}

// Matches reports whether h covers a request's host name or IP address, in any
// spelling, and its port.
func (h Host) Matches(name string, port int) bool {
	name = normalHostName(name)
	if h.Wildcard {
		return port == h.Port && strings.HasSuffix(name, "."+h.Name) && isDomainName(name)
	}
	return port == h.Port && name == h.Name
}

// String returns what ParseHost reads, without the default port.
func (h Host) String() string {
	name := h.Name
	if h.Wildcard {
		name = "*." + name
	}
	return strings.TrimSuffix(net.JoinHostPort(name, strconv.Itoa(h.Port)), ":"+strconv.Itoa(DefaultPort))
}

// MarshalText writes what String does.
func (h Host) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads what ParseHost does.
func (h *Host) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHost(string(text))
	return err
}

// Hosts are those of one variable, sorted and each once.
type Hosts []Host

// ParseHosts reads one host or more, with commas between.
func ParseHosts(text string) (Hosts, error) {
	var hosts Hosts
	for part := range strings.SplitSeq(text, ",") {
		h, err := ParseHost(strings.TrimSpace(part))
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, h)
	}
	return hosts.With(), nil
}

// With returns the hosts together with more.
func (hosts Hosts) With(more ...Host) Hosts {
	all := slices.Concat(hosts, more)
	slices.SortFunc(all, func(a, b Host) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(all)
}

// Match reports whether one of the hosts Matches.
func (hosts Hosts) Match(name string, port int) bool {
	return slices.ContainsFunc(hosts, func(h Host) bool { return h.Matches(name, port) })
}

// String returns what ParseHosts reads.
func (hosts Hosts) String() string {
	texts := make([]string, len(hosts))
	for i, h := range hosts {
		texts[i] = h.String()
	}
	return strings.Join(texts, ", ")
}
