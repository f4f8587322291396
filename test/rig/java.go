package rig

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
)

//go:embed java
var javaSources embed.FS

// Client is a release of IBM's Java client. It is fetched with Maven into the user's cache, never into the repository.
type Client struct {
	Artifact, Version string
}

// The clients that the tests use.
var (
	Oldest  = Client{"com.ibm.mq.allclient", "9.0.4.0"}
	Usual   = Client{"com.ibm.mq.allclient", "9.4.5.0"}
	Newest  = Client{"com.ibm.mq.allclient", "10.0.1.0"}
	Jakarta = Client{"com.ibm.mq.jakarta.client", "10.0.1.0"}
)

// frameworks come with the Jakarta client, and so do the programs in java/frameworks.
var frameworks = []string{
	"org.springframework:spring-jms:7.1.0", "org.springframework:spring-context:7.1.0",
	"org.jboss.narayana.jta:narayana-jta:7.0.2.Final", "org.jboss.logging:jboss-logging:3.5.3.Final", "jakarta.transaction:jakarta.transaction-api:2.0.1",
	"com.atomikos:transactions-jta:6.0.0:jakarta", "com.h2database:h2:2.3.232",
	"org.apache.camel:camel-core:4.10.7", "org.apache.camel:camel-jms:4.10.7", "org.apache.activemq:artemis-selector:2.37.0",
}

func (c Client) String() string { return c.Artifact + "-" + c.Version }

// HaveJava reports whether a JDK and Maven are installed.
func HaveJava() bool { return Have("java", "javac", "mvn") }

// Have reports whether every program is on the PATH.
func Have(programs ...string) bool {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return false
		}
	}
	return true
}

// Java returns the command that runs one of our programs. settings are name=value, and become system properties.
func (c Client) Java(t T, program, scenario string, settings ...string) *exec.Cmd {
	t.Helper()
	classpath, err := c.prepare()
	Must(t, err)
	args := []string{"-Xmx768m", "-XX:+UseSerialGC", "-cp", classpath, "-Dcom.ibm.mq.cfg.useIBMCipherMappings=false"}
	for _, setting := range settings {
		args = append(args, "-D"+setting)
	}
	cmd := exec.Command("java", append(args, program, scenario)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8") // for its arguments
	cmd.Dir = t.TempDir()                            // the client leaves logs where it runs
	return cmd
}

var preparing sync.Mutex

// cached returns a directory under the user's cache, which fill makes if it is not there.
func cached(name string, fill func(dir string) *exec.Cmd) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "zmqdr-test", name)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	staging := fmt.Sprint(dir, ".", os.Getpid())
	defer os.RemoveAll(staging)
	if err := os.MkdirAll(staging, 0o700); err != nil {
		return "", err
	}
	cmd := fill(staging)
	cmd.Dir = staging
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("prepare %s: %w\n%s", name, err, out)
	}
	if err := os.Rename(staging, dir); !errors.Is(err, fs.ErrExist) { // another process may have made it meanwhile
		return dir, err
	}
	return dir, nil
}

func (c Client) prepare() (classpath string, err error) {
	artifacts := []string{"javax.jms:javax.jms-api:2.0.1"}
	if c == Jakarta {
		artifacts = frameworks
	}
	return prepare(c.String(), append([]string{"com.ibm.mq:" + c.Artifact + ":" + c.Version}, artifacts...), c.sources())
}

// prepare fetches artifacts and compiles sources against them, unless the cache has the result.
func prepare(name string, artifacts []string, sources map[string]string) (classpath string, err error) {
	preparing.Lock()
	defer preparing.Unlock()
	jars, err := cached(fmt.Sprintf("%s-%.6x", name, sha256.Sum256(pom(artifacts))), func(dir string) *exec.Cmd {
		_ = os.WriteFile(filepath.Join(dir, "pom.xml"), pom(artifacts), 0o600) // mvn reports its absence
		return exec.Command("mvn", "-B", "-q", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory=.")
	})
	if err != nil {
		return "", err
	}
	jars = filepath.Join(jars, "*")
	classes, err := cached(fmt.Sprintf("%s-classes-%.6x", name, sha256.Sum256(fmt.Append(nil, sources))), func(dir string) *exec.Cmd {
		cmd := exec.Command("javac", "-Xlint:all,-path,-classfile,-auxiliaryclass,-processing", "-Werror", "-proc:none", "-encoding", "UTF-8", "-cp", jars, "-d", ".")
		for name, source := range sources {
			_ = os.WriteFile(filepath.Join(dir, name), []byte(source), 0o600) // javac reports its absence
			cmd.Args = append(cmd.Args, name)
		}
		return cmd
	})
	return classes + string(filepath.ListSeparator) + jars, err
}

func pom(artifacts []string) []byte {
	dependencies := ""
	for _, artifact := range artifacts {
		dependencies += "<dependency>"
		for i, value := range strings.Split(artifact, ":") {
			dependencies += fmt.Sprintf("<%s>%s</%[1]s>", []string{"groupId", "artifactId", "version", "classifier"}[i], value)
		}
		dependencies += "</dependency>"
	}
	return fmt.Appendf(nil, "<project><modelVersion>4.0.0</modelVersion><groupId>zmqdr</groupId><artifactId>test</artifactId>"+
		"<version>0</version><dependencies>%s</dependencies></project>", dependencies)
}

// sources are written for JMS 2.0. Jakarta's differ only in their packages.
func (c Client) sources() map[string]string {
	sources, packages := map[string]string{}, strings.NewReplacer()
	files, _ := fs.Glob(javaSources, "java/*.java") // embedded
	if c == Jakarta {
		more, _ := fs.Glob(javaSources, "java/frameworks/*.java")
		files = append(files, more...)
		packages = strings.NewReplacer("javax.jms", "jakarta.jms", "com.ibm.mq.jms", "com.ibm.mq.jakarta.jms", "com.ibm.msg.client.wmq", "com.ibm.msg.client.jakarta.wmq")
	}
	for _, file := range files {
		source, _ := javaSources.ReadFile(file)
		sources[path.Base(file)] = packages.Replace(string(source))
	}
	return sources
}
