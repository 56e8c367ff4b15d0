package llm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	skillFile = "SKILL.md"
	// largestText bounds a file that is read for the model.
	largestText = 4 << 20
)

// A skill is a folder in the Agent Skills format.
type skill struct {
	Name, Description string
	body, folder      string
}

// A shelf is an agent's skills, as they were at start.
type shelf []skill

// loadSkills logs a broken skill and goes on. Only a missing folder is an error.
func loadSkills(folders []config.Path, log zerolog.Logger) (s shelf, err error) {
	for _, root := range folders {
		entries, err := os.ReadDir(string(root))
		if err != nil {
			return nil, fmt.Errorf("skills: %w", err)
		}
		candidates := []string{string(root)}
		if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == skillFile }) {
			for _, entry := range entries {
				candidates = append(candidates, filepath.Join(string(root), entry.Name()))
			}
		}
		found := false
		for _, folder := range candidates {
			file := filepath.Join(folder, skillFile)
			if _, err := os.Lstat(file); err != nil {
				continue
			}
			found = true
			loaded, err := loadSkill(folder)
			if err == nil && slices.ContainsFunc(s, func(other skill) bool { return other.Name == loaded.Name }) {
				err = fmt.Errorf("line 1: another skill is named %q", loaded.Name)
			}
			if err != nil {
				log.Warn().Msgf("skipped a skill: %s: %v", file, err)
				continue
			}
			s = append(s, loaded)
		}
		if !found {
			log.Warn().Msgf("%s has no %s, and no folder with one", root, skillFile)
		}
	}
	return s, nil
}

func loadSkill(folder string) (skill, error) {
	text, err := readText(folder, skillFile)
	if err != nil {
		return skill{}, err
	}
	s, err := parseSkill(text)
	s.folder = folder
	return s, err
}

func parseSkill(text string) (s skill, err error) {
	lines := strings.Split(text, "\n")
	isFence := func(line string) bool { return strings.TrimRight(line, " \t") == "---" }
	first := max(0, slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) != "" }))
	if !isFence(lines[first]) {
		return s, fmt.Errorf("line %d: it must begin with YAML frontmatter, between two lines of ---", first+1)
	}
	length := slices.IndexFunc(lines[first+1:], isFence)
	if length < 0 {
		return s, fmt.Errorf("line %d: the frontmatter is not closed by a line of ---", first+1)
	}
	last := first + 1 + length
	// With the lines above it, YAML's line numbers are the file's.
	if err := yaml.Unmarshal([]byte(strings.Repeat("\n", first+1)+strings.Join(lines[first+1:last], "\n")), &s); err != nil {
		said := strings.TrimPrefix(strings.Join(strings.Fields(err.Error()), " "), "yaml: ")
		if !strings.Contains(said, "line ") {
			said = fmt.Sprintf("line %d: %s", first+1, said)
		}
		return s, errors.New(strings.TrimPrefix(said, "unmarshal errors: "))
	}
	s.Name, s.Description = strings.TrimSpace(s.Name), strings.Join(strings.Fields(s.Description), " ")
	if s.Name == "" || s.Description == "" {
		return s, fmt.Errorf("line %d: the frontmatter needs a name and a description", first+1)
	}
	s.body = strings.TrimSpace(strings.Join(lines[last+1:], "\n"))
	return s, nil
}

// readText reads a file that is inside a folder, also once links are followed.
func readText(folder, name string) (string, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return "", err
	}
	defer func() { _ = root.Close() }()
	info, err := root.Stat(name)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > largestText {
		return "", fmt.Errorf("%s is not a file of at most %d MiB", name, largestText>>20)
	}
	data, err := root.ReadFile(name)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	if err == nil && bytes.IndexByte(data, 0) >= 0 {
		err = fmt.Errorf("%s is not text", name)
	}
	return newlines.Replace(string(data)), err
}

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (s shelf) describe() (skills []model.Skill) {
	for _, one := range s {
		skills = append(skills, model.Skill{ID: one.Name, Name: one.Name, Description: one.Description})
	}
	return skills
}

func (shelf) Close() error { return nil }

func (s shelf) offer(context.Context, model.Call) (string, []tool, error) {
	if len(s) == 0 {
		return "", nil, nil
	}
	lines := []string{"You have these skills. When one fits the task, call load_capability with its name, and follow what it says."}
	for _, one := range s {
		lines = append(lines, "- "+one.Name+": "+one.Description)
	}
	const id = "The skill's name."
	return strings.Join(lines, "\n"), []tool{
		{Tool: textTool("load_capability", "Returns the instructions of a skill.", "id", id), run: s.load},
		{Tool: textTool("read_skill_file", "Reads a file of a skill, or lists a folder.", "id", id, "path", `A path from the skill's folder, such as references/guide.md, or ".".`), run: s.read},
	}, nil
}

func (s shelf) find(call model.ToolCallContext) (skill, error) {
	id := jsonx.Parse(call.Input).String("id")
	var names []string
	for _, one := range s {
		if names = append(names, one.Name); one.Name == id {
			return one, nil
		}
	}
	return skill{}, fmt.Errorf("there is no skill named %q%s", id, config.Suggest(id, names))
}

func (s shelf) load(_ context.Context, _ *run, call model.ToolCallContext) (model.ToolResult, error) {
	one, err := s.find(call)
	if err != nil {
		return model.ToolResult{}, err
	}
	return textResult("# Skill: " + one.Name + "\n\n" + one.body), nil
}

func (s shelf) read(_ context.Context, _ *run, call model.ToolCallContext) (model.ToolResult, error) {
	one, err := s.find(call)
	if err != nil {
		return model.ToolResult{}, err
	}
	name := path.Clean(jsonx.Parse(call.Input).String("path"))
	text, err := list(one.folder, name)
	if err != nil {
		text, err = readText(one.folder, name)
	}
	if fault, ok := errors.AsType[*fs.PathError](err); ok { // its path may be this machine's
		err = fmt.Errorf("cannot read %q in the skill's folder: %w", name, fault.Err)
	}
	if err != nil {
		return model.ToolResult{}, err
	}
	return textResult(text), nil
}

func list(folder, name string) (string, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return "", err
	}
	defer func() { _ = root.Close() }()
	if info, err := root.Stat(name); err != nil || !info.IsDir() {
		return "", cmp.Or(err, fs.ErrInvalid)
	}
	entries, err := fs.ReadDir(root.FS(), name)
	var names []string
	for _, entry := range entries {
		if names = append(names, entry.Name()); entry.IsDir() {
			names[len(names)-1] += "/"
		}
	}
	return strings.Join(names, "\n"), err
}
